"""The pool file, as far as the Job that it leads to."""

import json

import pytest
import yaml

from comfy_test.executors.kubernetes.status import loss_of
from tests.unit.host.samples import SAVED, closed_port, write

POOL = """\
schema: 1
namespace: lanes
registry: registry.invalid/team
pull_secret: login
node_selector:
  pool: general
resources:
  requests: {cpu: 2, memory: 12Gi}
labels:
  kueue.x-k8s.io/queue-name: 2026
models: {claim: weights, sub_path: модели}
allow_egress: [10.1.0.0/16]
cuda:
  gpus: 2
  runtime_class: nvidia
  node_selector: {pool: gpu}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoExecute, toleration_seconds: 30}
  resources:
    limits: {memory: 32Gi}
"""


@pytest.fixture
def printed(cli, pack, tmp_path, monkeypatch):
    monkeypatch.setenv("COMFY_TEST_TORCH_VERSION", "2.10.0")  # No index answers for `latest` here.
    comfyui = write(tmp_path / "ComfyUI", {"main.py": "", "requirements.txt": ""})

    def run(pool, *flags):
        file = write(tmp_path, {"my pool.yaml": pool}) / "my pool.yaml"
        done = cli("k8s", "run", pack, "--dry-run", "--pool", file, "--comfyui-repo", comfyui, *flags)
        done.jobs = list(yaml.safe_load_all(done.out))
        done.pods = [job["spec"]["template"]["spec"] for job in done.jobs]
        return done

    return run


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_each_key_reaches_the_job_and_cudas_only_that_of_a_cuda_lane(printed, saved):
    done = printed(saved(POOL), "--lane", "linux-cpu,linux-cuda")

    cpu, cuda = done.pods
    assert [pod["nodeSelector"]["pool"] for pod in done.pods] == ["general", "gpu"]
    assert [pod["containers"][0]["resources"] for pod in done.pods] == [
        {"requests": {"cpu": "2", "memory": "12Gi"}, "limits": {"memory": "12Gi"}},
        {"requests": {"cpu": "2", "memory": "12Gi"}, "limits": {"memory": "32Gi", "nvidia.com/gpu": "2"}},
    ]
    assert (cuda["runtimeClassName"], cuda["tolerations"][0]["tolerationSeconds"]) == ("nvidia", 30)
    assert {"runtimeClassName", "tolerations"}.isdisjoint(cpu)
    assert [{each["name"]: each["value"] for each in pod["containers"][0].get("env", ())} for pod in done.pods] == [
        {},
        {"LD_LIBRARY_PATH": "/usr/local/nvidia/lib64", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility,video,graphics"},
    ]
    assert (cpu["imagePullSecrets"], cpu["automountServiceAccountToken"]) == ([{"name": "login"}], False)
    assert cpu["containers"][0]["image"].startswith("registry.invalid/team/lane:")
    assert cpu["initContainers"][0]["restartPolicy"] == "Always"
    assert {"readOnly": True, "subPath": "модели"}.items() <= cpu["containers"][0]["volumeMounts"][-1].items()
    for about in (done.jobs[0]["metadata"], done.jobs[0]["spec"]["template"]["metadata"]):
        assert {"kueue.x-k8s.io/queue-name": "2026", "comfy-test.managed": "true"}.items() <= about["labels"].items()
    assert done.jobs[0]["metadata"]["namespace"] == "lanes"


def test_a_pool_can_ask_for_disk_and_an_eviction_for_disk_says_so(printed):
    [pod] = printed("resources: {requests: {ephemeral-storage: 9Gi}}").pods
    message = "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."

    assert pod["containers"][0]["resources"]["requests"]["ephemeral-storage"] == "9Gi"
    evicted = {"metadata": {}, "spec": {}, "status": {"phase": "Failed", "reason": "Evicted", "message": message}}
    assert "Raise `ephemeral-storage`" in loss_of(evicted)


PATCHED = """\
owner: Ann Lee
pod:
  hostUsers: false
  enableServiceLinks: null
  securityContext: {fsGroup: 2000}
  volumes: [{name: cache, emptyDir: {}}]
  containers:
    - name: lane
      env: [{name: WORKERS, value: "2"}]
      volumeMounts: [{name: cache, mountPath: /cache}]
  initContainers: [{name: sidecar, env: [{name: TZ, value: UTC}]}]
cuda:
  resource: nvidia.com/mig-1g.10gb
  pod:
    containers: [{name: lane, env: [{name: LD_LIBRARY_PATH, value: /opt/driver}]}]
"""


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_patch_keeps_its_types_and_is_merged_by_name_and_a_mig_slice_replaces_the_gpu(printed, saved):
    done = printed(saved(PATCHED), "--lane", "linux-cpu,linux-cuda")

    cpu, cuda = ({each["name"]: each["value"] for each in pod["containers"][0]["env"]} for pod in done.pods)
    assert (cpu, cuda["WORKERS"], cuda["LD_LIBRARY_PATH"]) == ({"WORKERS": "2"}, "2", "/opt/driver")
    pod, lane = done.pods[1], done.pods[1]["containers"][0]
    assert lane["resources"]["limits"] == {"memory": "8Gi", "nvidia.com/mig-1g.10gb": "1"}
    assert (pod["hostUsers"], "enableServiceLinks" in pod) == (False, False)
    assert {"fsGroup": 2000, "runAsNonRoot": True}.items() <= pod["securityContext"].items()
    assert [mount["mountPath"] for mount in lane["volumeMounts"]] == ["/dev/shm", "/models", "/cache"]
    assert pod["initContainers"][0]["env"] == [{"name": "TZ", "value": "UTC"}]
    assert done.jobs[0]["metadata"]["labels"]["comfy-test.owner"] == "Ann-Lee"


def test_the_patch_of_a_sidecar_adds_none_to_a_lane_that_has_no_browser(printed):
    assert "initContainers" not in printed(PATCHED, "--levels", "install").pods[0]


def test_the_pools_mirrors_name_the_same_images_as_the_flags_and_a_flag_beats_them(printed, tmp_path):
    write(tmp_path, {"our ca.pem": "a certificate"})
    pool = "registry: r.invalid\nmirrors: {ca_bundle: our ca.pem, debian_mirror: 'http://apt.invalid'}"
    flags = ["--ca-bundle", tmp_path / "our ca.pem", "--debian-mirror", "http://apt.invalid"]
    runs = [[pool], ["registry: r.invalid", *flags], [pool, "--debian-mirror", "http://other.invalid"]]

    by_pool, by_flags, beaten = (printed(*run).pods[0]["containers"][0]["image"] for run in runs)

    assert by_pool == by_flags != beaten


@pytest.mark.parametrize(
    ("config", "flags", "refused"),
    [
        ('python_version = "3.12"\ndebian_packages = ["ffmpeg"]', [], None),
        ('python_version = "3.10"', [], "images.python"),
        ('python_version = "3.10"', ["--python", "3.10"], None),
        ('debian_packages = ["ffmpeg", "blender"]', [], "debian_packages = blender"),
        ('comfyui_version = "v0.3.0"', [], "images.comfyui"),
    ],
)
def test_a_packs_config_gets_only_the_images_that_the_pool_allows(printed, pack, config, flags, refused):
    write(pack, {"comfy-test.toml": f"[test]\n{config}\n"})

    done = printed("images: {python: [3.12], debian_packages: [ffmpeg]}", *flags)

    assert (done.code, (refused or "") in done.err) == (2 if refused else 0, True), done.err


def test_keys_may_be_spelt_as_in_kubernetes(printed):
    [pod] = printed("nodeSelector: {A: b}\nruntimeClassName: x\nPull-Secret: y\nmodels:\nlabels: ~\n").pods

    assert (pod["nodeSelector"]["A"], pod["runtimeClassName"], pod["imagePullSecrets"]) == ("b", "x", [{"name": "y"}])


def test_flags_beat_the_pool_and_no_secret_is_in_the_job(printed, monkeypatch):
    monkeypatch.setenv("WORD", "hunter2")

    done = printed(POOL, "--memory", "4g", "-n", "mine", "--secret", "WORD", "--levels", "install")

    resources = done.pods[0]["containers"][0]["resources"]
    assert (resources["requests"]["memory"], resources["limits"]["memory"]) == ("4Gi", "4Gi")
    assert (done.jobs[0]["metadata"]["namespace"], "initContainers" in done.pods[0]) == ("mine", False)
    assert "hunter2" not in done.out


def test_a_proxy_gets_a_container_of_its_own_and_its_login_is_not_in_the_job(printed):
    done = printed(POOL, "--proxy", "http://me:hunter2@proxy.invalid", "--levels", "install")

    [guard] = done.pods[0]["initContainers"]
    assert (guard["name"], guard["securityContext"]["capabilities"]) == ("guard", {"drop": ["ALL"]})
    assert "hunter2" not in done.out


def test_a_small_request_does_not_lower_the_limit(printed):
    [pod] = printed("resources: {requests: {memory: 1Mi}}\nsidecar_resources: {requests: {memory: 1Mi}}").pods

    containers = (*pod["containers"], *pod["initContainers"])
    assert [each["resources"]["limits"] for each in containers] == [{"memory": "8Gi"}, {"memory": "4Gi"}]


def test_with_no_registry_no_image_is_looked_for_on_docker_hub(printed):
    [pod] = printed("").pods

    assert {each["imagePullPolicy"] for each in (*pod["containers"], *pod["initContainers"])} == {"Never"}


@pytest.mark.parametrize(
    ("pool", "words"),
    [
        ("namespce: a", "Did you mean 'namespace'"),
        ("cuda: {gpu: 1}", "Did you mean 'gpus'"),
        ("namespace: ../kube-system", "`namespace` can't be"),
        ("resources: {limits: {memory: 8GB}}", "such as 2, 500m or 8Gi"),
        ("resources: {cpu: 2}", "Unknown key 'cpu'"),
        ("tolerations: {key: a}", "a list"),
        ("labels: {comfy-test.run: a}", "sets that one itself"),
        ("models: {sub_path: a}", "`models.claim` is missing"),
        ("node_selector: {a: b}\nnodeSelector: {a: c}", "twice"),
        ("registry: https://a.invalid", "no scheme"),
        ("allow_egress: [mirror]", "allow_egress"),
        ("cuda: {resource: gpu}", "`cuda.resource` can't be"),
        ("pod: {spec: {}}", "directly under `pod`"),
        ("pod: [a]", "`pod` is wrong"),
        ("cuda: {pod: {containers: [{name: lane, image: a}]}}", "sets the `image` of `lane`"),
        ("pod: {containers: [{name: sidecar}]}", "`initContainers`"),
        ("mirrors: {package_index: 'https://me:hunter2@a.invalid'}", "may hold no login"),
        ("mirrors: {ca_bundle: absent.pem}", "`mirrors.ca_bundle` names"),
        ("mirrors: {pypi: a}", "Unknown key 'pypi'"),
        ("images: {python: 3.12}", "a list"),
        ("schema: 2", "Update comfy-test"),
        ("- a", "key: value"),
        ("namespace: é".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_wrong_pool_is_refused_with_the_file_and_the_cause(printed, pool, words):
    done = printed(pool)

    assert (done.code, done.out) == (2, "")
    assert words in done.err and "my pool.yaml" in done.err and "hunter2" not in done.err


def test_the_manifests_give_no_right_to_secrets_and_no_way_into_the_cluster(cli, tmp_path):
    done = cli("k8s", "manifests", "--pool", write(tmp_path, {"pool.yaml": POOL}) / "pool.yaml")

    documents = {
        each["kind"]: each for each in yaml.safe_load_all(done.out) if each["metadata"]["name"] == "comfy-test"
    }
    assert {each["metadata"]["namespace"] for each in documents.values()} == {"lanes"}
    resources = [name for rule in documents["Role"]["rules"] for name in rule["resources"]]
    assert resources == ["jobs", "pods", "pods/exec", "events", "resourcequotas"]
    policy = documents["NetworkPolicy"]["spec"]
    blocks = [each["ipBlock"] for each in policy["egress"][1]["to"]]
    assert "ingress" not in policy and "169.254.0.0/16" in blocks[0]["except"] and {"cidr": "10.1.0.0/16"} in blocks


def kubeconfig(name, server):
    context = {"cluster": name, "user": name, "namespace": name}
    listed = {"clusters": {"cluster": {"server": server}}, "users": {"user": {}}, "contexts": {"context": context}}
    return json.dumps({"current-context": name, **{key: [{"name": name, **one}] for key, one in listed.items()}})


def test_of_several_kubeconfigs_the_first_names_the_cluster_and_its_silence_is_broken(cli, pack, tmp_path, monkeypatch):
    with closed_port() as first, closed_port() as second:
        write(tmp_path, {"a": kubeconfig("a", first), "b": kubeconfig("b", second)})
        monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'a'}:{tmp_path / 'b'}")
        monkeypatch.setenv("COMFY_TEST_INSTALL_VIDEO", "off")

        run, other = cli("k8s", "run", pack, "--json"), cli("k8s", "list", "--context", "b")

    assert (run.code, other.code) == (3, 3)
    assert f"{first} does not answer" in json.loads(run.out)[0]["reason"] and second in other.err
    assert "namespace: 'a'" in cli("k8s", "manifests").out


@pytest.mark.parametrize(("content", "code"), [(None, 3), ("", 2), ("a: [", 2), ("- a", 2), ("contexts: []", 2)])
def test_absent_or_damaged_credentials_get_one_line(cli, home, content, code):
    if content is not None:
        write(home, {".kube/config": content})

    done = cli("k8s", "list")

    assert (done.code, done.err.count("\n"), ".kube/config" in done.err) == (code, 1, True)
