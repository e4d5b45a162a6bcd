"""What `k8s manifests --nightly` and `k8s pull-ahead` print. tests/cluster/test_nightly.py runs it."""

from pathlib import Path

import pytest
import tomllib
import yaml
from packaging.requirements import Requirement

from comfy_test.host.launchers.kubernetes.pool_file import read_pool
from tests.unit.executors.kubernetes.test_pool import PATCHED, POOL
from tests.unit.host.samples import SAVED, write

ROOT = Path(__file__).parents[4]


@pytest.fixture
def printed(cli):
    def run(*flags):
        done = cli("k8s", "manifests", "--nightly", *flags)
        done.kinds = {each["kind"]: each for each in yaml.safe_load_all(done.out)}
        if cron := done.kinds.get("CronJob"):
            done.command = cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["command"]
        return done

    return run


def test_a_namespace_and_a_registry_are_enough_and_nothing_is_outside_the_namespace(printed):
    done = printed("-n", "nights", "--registry", "r.invalid/ann")

    assert {each["metadata"]["namespace"] for each in done.kinds.values()} == {"nights"}
    assert {"Role", "PersistentVolumeClaim", "ConfigMap"} <= done.kinds.keys()
    assert " --packs-from registry " in " ".join(done.command) and done.command[-2:] == ["--comfyui-version", "pushed"]


@pytest.mark.parametrize(
    "pool", [POOL, f"registry: r.invalid\nmirrors: {{ca_bundle: a.pem}}\n{PATCHED}"], ids=["keys", "patch"]
)
def test_the_pod_reads_the_same_pool_as_the_user_wrote(printed, tmp_path, pool):
    file = write(tmp_path, {"pool.yaml": pool, "a.pem": "a certificate"}) / "pool.yaml"

    inside = read_pool(write(tmp_path / "pod", printed("--pool", file).kinds["ConfigMap"]["data"]) / "pool.yaml")

    assert inside.model_dump(exclude={"owner", "mirrors"}) == read_pool(file).model_dump(exclude={"owner", "mirrors"})
    assert not inside.mirrors.ca_bundle or Path(inside.mirrors.ca_bundle).read_text() == "a certificate"


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_the_list_and_the_flags_reach_the_pod_as_text(printed, tmp_path, saved):
    packs = write(tmp_path, {"my packs": saved("ann/One@abc1234  # first\nblur@1.0.0\n")}) / "my packs"

    done = printed(
        "--registry", "r.invalid", "--packs-from", packs, "--", "--env=A=$(B) c", "--comfyui-version", "v1.0"
    )

    assert done.kinds["ConfigMap"]["data"]["packs.txt"] == "ann/One@abc1234\nblur@1.0.0\n"
    assert (done.command[-3:], "pushed" in done.command) == (["--env=A=$$(B) c", "--comfyui-version", "v1.0"], False)


@pytest.mark.parametrize(
    ("flags", "packs", "words"),
    [
        (["--registry", ""], "a/b", "needs a registry"),
        (["--schedule", "at night"], "a/b", "five fields"),
        (["--volume-size", "1TB"], "a/b", "--volume-size"),
        (["--", "--lanes", "a"], "a/b", "No such option"),
        (["--", "--env", "HF_TOKEN=hunter2hunter2"], "a/b", "hold a secret"),
        ([], "a/b\n.", "no folder"),
        ([], "https://me:hunter2@git.invalid/a/b", "no login"),
        ([], "a/b\na b", "line 2"),
    ],
)
def test_what_would_fail_at_night_is_refused_now(printed, tmp_path, flags, packs, words):
    done = printed("--registry", "r.invalid", "--packs-from", write(tmp_path, {"packs": packs}) / "packs", *flags)

    assert (done.code, done.out, words in done.err, "hunter2" in done.err) == (2, "", True, False), done.err


def test_each_kind_of_node_pulls_its_own_lanes_and_takes_no_gpu(cli, tmp_path):
    flags = ["--pool", write(tmp_path, {"pool.yaml": POOL}) / "pool.yaml", "--lane", "linux-cpu,linux-cuda"]

    done = cli("k8s", "pull-ahead", *flags, "--comfyui-version", "pushed")

    pods = [each["spec"]["template"]["spec"] for each in yaml.safe_load_all(done.out)]
    assert [
        (pod["nodeSelector"]["pool"], [each["image"].rpartition("/")[2] for each in pod["containers"]]) for pod in pods
    ] == [
        ("general", ["lane:newest-linux-cpu-py3.13", "sidecar:newest"]),
        ("gpu", ["lane:newest-linux-cu130-py3.13", "sidecar:newest"]),
    ]
    assert "nvidia.com/gpu:" not in done.out


def test_the_commands_image_pins_every_dependency_of_the_project():
    pinned = {
        (line := Requirement(text)).name.lower(): line for text in (ROOT / "images/host.txt").read_text().splitlines()
    }

    for needed in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]):
        assert needed.name in pinned, "Run scripts/pin-images."
        assert next(iter(pinned[needed.name].specifier)).version in needed.specifier, "Run scripts/pin-images."
