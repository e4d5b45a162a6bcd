"""A one-node Kubernetes cluster that lasts as long as this process. It needs root, and no image registry.

Usage: scripts/cluster [--control-plane] [IMAGE...]

It copies the named images from Docker, and then prints the line that sets KUBECONFIG. With --control-plane there is
only an API server. Pods join a Docker network, so Docker sees to their way out. There are no Services and no DNS.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import docker

from comfy_test.executors.docker.engine import MANAGED
from tests.cluster.local import node, settings


def wait_for(what, condition, folder, process):
    deadline = time.monotonic() + 240
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            ends = (f"{log.name}: {log.read_text(errors='replace')[-1500:]}" for log in folder.glob("*.log"))
            sys.exit("\n\n".join([*ends, f"The cluster has not come up: {what} is not ready."]))
        time.sleep(0.2)


def cgroups(name):
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return [Path(place, name) for _, place, kind, *_ in mounts if kind in ("cgroup", "cgroup2")]


def make_cgroups(name):
    for group in cgroups(name):
        group.mkdir(exist_ok=True)
        for file in (group / "cpuset.cpus", group / "cpuset.mems"):  # Version 1 starts them empty.
            if file.exists():
                file.write_text((group.parent / file.name).read_text())


def remove_cgroups(name):
    deadline = time.monotonic() + 30
    for group in cgroups(name):
        while group.exists() and time.monotonic() < deadline:
            for folder, _, _ in os.walk(group, topdown=False):
                try:
                    Path(folder).rmdir()
                except OSError:  # Its processes are still ending.
                    time.sleep(0.05)


def main(with_node, images):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as held:
        # Short, as it holds sockets; and not under /run, which the node covers.
        folder = Path(tempfile.mkdtemp(prefix="cluster-", dir="/var/tmp"))
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        network = docker.from_env().networks.create(f"comfy-test-{folder.name}", labels={MANAGED: "true"})
        held.callback(network.remove)
        make_cgroups(folder.name)
        held.callback(remove_cgroups, folder.name)
        settings.write(folder, f"br-{network.id[:12]}", network.attrs["IPAM"]["Config"][0]["Subnet"], with_node)
        inner = [sys.executable, node.__file__, folder]
        process = held.enter_context(subprocess.Popen(["unshare", "--pid", "--mount-proc", "--kill-child", *inner]))
        held.callback(process.kill)

        def asks(*words):
            command = ["kubectl", "--kubeconfig", folder / "kubeconfig", "--cache-dir", folder / "cache", *words]
            return subprocess.run(command, capture_output=True, text=True).stdout

        wait_for("the API server", lambda: asks("get", "--raw=/readyz") == "ok", folder, process)
        if with_node:
            untainted = "--output=jsonpath={.items[*].metadata.name}{.items[*].spec.taints}"
            wait_for("the node", lambda: asks("get", "nodes", untainted) == settings.NODE, folder, process)
            load = ["ctr", "--address", folder / "containerd.sock", "--namespace", "k8s.io", "images", "import"]
            subprocess.run([*load, folder / "pause.tar"], check=True, stdout=sys.stderr)
            if images:
                with subprocess.Popen(["docker", "save", *images], stdout=subprocess.PIPE) as saving:
                    subprocess.run([*load, "-"], stdin=saving.stdout, check=True, stdout=sys.stderr)
        print(f"export KUBECONFIG={folder / 'kubeconfig'}", flush=True)
        process.wait()


if {"-h", "--help"} & {*sys.argv}:
    sys.exit(__doc__)
with suppress(KeyboardInterrupt):
    main("--control-plane" not in sys.argv, [word for word in sys.argv[1:] if word != "--control-plane"])
