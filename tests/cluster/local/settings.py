"""The cluster's files: one certificate for every party, each daemon's command and config, and a pause image."""

import hashlib
import io
import ipaddress
import json
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests.e2e.local_sources import free_port

NODE = "local"
PAUSE = "localhost/comfy-test/pause:1"
PLUGINS = "/usr/lib/cni"


def write(folder, bridge, subnet, with_node):
    address, port = str(ipaddress.ip_network(subnet)[1]), free_port()
    certificate, key = str(folder / "certificate.pem"), str(folder / "key.pem")
    # It signs itself, so it is the authority too, and an administrator's login.
    request = ["req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/O=system:masters/CN=administrator"]
    request += ["-addext", f"subjectAltName=IP:{address}", "-addext", "keyUsage=keyCertSign,digitalSignature"]
    subprocess.run(["openssl", *request, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    files = {"kubeconfig": kubeconfig(f"https://{address}:{port}", certificate, key)}
    files["daemons.json"] = control_plane(address, port, certificate, key)
    if with_node:
        files["daemons.json"] += node(folder, address, certificate, key)
        files["kubelet.json"] = kubelet(folder, address, certificate, key)
        ipam = {"type": "host-local", "subnet": subnet, "routes": [{"dst": "0.0.0.0/0"}]}
        files["cni/pods.conf"] = {
            "cniVersion": "0.4.0",
            "name": "pods",
            "type": "bridge",
            "bridge": bridge,
            "ipam": ipam,
        }
        (folder / "cni").mkdir()
        template = Path(__file__).with_name("containerd.toml").read_text()
        (folder / "containerd.toml").write_text(template.format(folder=folder, pause=PAUSE, plugins=PLUGINS))
        (folder / "pause.tar").write_bytes(pause_image())
    for name, document in files.items():
        (folder / name).write_text(json.dumps(document))


def kubeconfig(server, certificate, key):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": NODE, "cluster": {"server": server, "certificate-authority": certificate}}],
        "users": [{"name": NODE, "user": {"client-certificate": certificate, "client-key": key}}],
        "contexts": [{"name": NODE, "context": {"cluster": NODE, "user": NODE}}],
        "current-context": NODE,
    }


def command(program, **flags):
    return [program, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]


def control_plane(address, port, certificate, key):
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    peers = {"listen_peer_urls": peer, "initial_advertise_peer_urls": peer, "initial_cluster": f"default={peer}"}
    return [
        command("etcd", listen_client_urls=store, advertise_client_urls=store, **peers),
        command(
            "kube-apiserver",
            etcd_servers=store,
            bind_address=address,
            secure_port=port,
            authorization_mode="RBAC",
            service_cluster_ip_range="10.255.255.0/24",
            service_account_issuer="https://local.invalid",
            kubelet_preferred_address_types="InternalIP",
            **dict.fromkeys(["client_ca_file", "tls_cert_file", "kubelet_client_certificate"], certificate),
            **dict.fromkeys(["tls_private_key_file", "kubelet_client_key"], key),
            **dict.fromkeys(["service_account_key_file", "service_account_signing_key_file"], key),
        ),
    ]


def node(folder, address, certificate, key):
    client = {"kubeconfig": "kubeconfig", "secure_port": 0, "leader_elect": "false"}
    return [
        command("containerd", config="containerd.toml"),
        command("kube-scheduler", **client),
        command(
            "kube-controller-manager",
            root_ca_file=certificate,
            service_account_private_key_file=key,
            flex_volume_plugin_dir=folder / "plugins",
            **client,
        ),
        command(
            "kubelet",
            config="kubelet.json",
            kubeconfig="kubeconfig",
            root_dir=folder / "kubelet",
            hostname_override=NODE,
            node_ip=address,
        ),
    ]


def kubelet(folder, address, certificate, key):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{folder}/containerd.sock",
        "volumePluginDir": str(folder / "plugins"),
        "address": address,
        "healthzPort": 0,
        "authentication": {"x509": {"clientCAFile": certificate}},
        "tlsCertFile": certificate,
        "tlsPrivateKeyFile": key,
        # For a machine with no systemd, cgroup v1, swap, or a root that may not lower OOM scores.
        "cgroupDriver": "cgroupfs",
        "cgroupRoot": f"/{folder.name}",
        "failCgroupV1": False,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        # The disk is the machine's, and may well be nearly full. An image that was copied in can't be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "64Mi", "nodefs.available": "64Mi"},
    }


def pause_image():
    def tar(files):
        with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(content), 0o755
                archive.addfile(member, io.BytesIO(content))
        return out.getvalue()

    layer = tar({"init": Path(shutil.which("catatonit")).read_bytes()})
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Entrypoint": ["/init", "-P"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config", "Layers": ["layer"], "RepoTags": [PAUSE]}]
    return tar({"layer": layer, "config": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()})
