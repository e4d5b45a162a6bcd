from pathlib import Path

import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.images.chain import chain_on, portable_chain
from comfy_test.host.images.comfyui import ComfyUI
from comfy_test.host.pack.config import read_config
from comfy_test.host.plan.variants import variants_of
from comfy_test.host.request import Request
from comfy_test.host.settings.lanes import lanes
from comfy_test.host.settings.sources import Sources
from tests.e2e.harness import write

COMFYUI = ComfyUI("anywhere", Path(), "c1", "c1", None, None, b"")
OWN = """# Mine
Schema: 1
lanes:
  - id: Old-Python
    image: {python: 3.10, add-packages: ffmpeg}

  - id: builder
    extends: linux_gpu
    label: 编译
    image:
      cuda_toolkit: yes
"""


@pytest.fixture
def variants(tmp_path):
    def of(*lanes, config="", torch="2.16.0", **request):
        settings = read_config(write(tmp_path, {"comfy-test.toml": config}))
        return list(variants_of(Request(lanes=lanes or ("linux-cpu",), torch=torch, **request), settings))

    return of


@pytest.fixture
def own_lanes(tmp_path, monkeypatch):
    def keep(content):
        monkeypatch.setenv("COMFY_TEST_LANES_FILE", str(write(tmp_path, {"lanes.yaml": content}) / "lanes.yaml"))

    return keep


def stages(variant):
    return {stage.kind: stage for stage in chain_on("sha256:1", variant.spec, COMFYUI).stages}


def test_the_cuda_lanes_have_their_own_index(variants):
    found = variants("linux-cu128", "linux_gpu", "linux-cu130", "linux-cu132", "windows-cuda")
    builds = [stages(variant)["torch"].args["TORCH_INDEX"].rpartition("/")[2] for variant in found]
    assert builds == ["cu128", "cu130", "cu130", "cu132", "cu130"]


def test_one_mirror_serves_every_build(variants):
    found = variants("linux", "linux-cuda", sources=Sources(torch_index="http://m.invalid/{build}"))
    assert [stages(each)["torch"].args["TORCH_INDEX"] for each in found] == [
        f"http://m.invalid/{b}" for b in ("cpu", "cu130")
    ]


def test_repeated_versions_make_a_matrix_of_folders_that_differ(variants):
    found = variants(python="3.12", torch="2.9.1,2.10.0,2.9.1", comfyui_version=f"Latest,a/b,A-b,{'f' * 40}")
    refs = ["latest", "a-b", "a-b-3", "ffffffff"]
    assert [each.name for each in found] == [
        f"linux-cpu+torch{t}+comfyui-{r}" for t in ("2.9.1", "2.10.0") for r in refs
    ]
    assert len({(each.spec.torch, each.spec.comfyui_version) for each in found}) == 8


def test_a_config_adds_packages_a_compiler_and_on_cuda_the_toolkit(variants):
    config = (
        '[test]\ncuda_toolkit = true\n[test.slim]\ndebian_packages = "ffmpeg"\n[test.linux_cu130]\ncuda_toolkit = false'
    )
    plain, slim, cuda, cu130 = map(stages, variants("linux", "slim", "linux-cuda", "linux-cu130", config=config))
    assert list(plain)[-1] == list(cu130)[-1] == "lane"
    assert slim["system"].args == {"ADD": "ffmpeg", "REMOVE": "libgl1"}
    assert "build-essential" in cuda["system"].args["ADD"] and "cuda-version=13.0" in cuda["toolkit"].args["SPECS"]
    assert cuda["toolkit"].parent == cuda["system"].tag


def test_a_bootstrapped_debian_gets_another_python_only_if_it_needs_one(variants):
    own, other = map(stages, variants(python="3.13,3.10", sources=Sources(base_image="bootstrap")))
    assert "python" not in own and other["torch"].parent == other["python"].tag


def test_a_portable_tag_follows_the_architecture_and_not_the_registry(variants):
    def tag(architecture, **sources):
        return portable_chain(architecture, variants(sources=Sources(**sources))[0].spec, COMFYUI).stages[-1].tag

    assert tag("amd64") == tag("amd64", registry="a.invalid/b") != tag("arm64")
    assert tag("amd64") != tag("amd64", base_image="bootstrap")


@pytest.mark.parametrize("registry", ["https://ghcr.io/a", "ann:pw@ghcr.io/a", "ghcr.io/Ann", "ghcr.io/a:latest"])
def test_a_registry_is_a_host_and_a_path(registry):
    with pytest.raises(ConfigError, match="--registry") as error:
        Sources(registry=registry)
    assert "pw" not in str(error.value)


@pytest.mark.parametrize("saved", [OWN.encode(), OWN.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_user_adds_lanes(variants, own_lanes, saved):
    own_lanes(saved)
    old, builder = variants("old_python", "builder")
    assert (old.name, old.spec.python_version, old.spec.debian_packages) == ("old-python", "3.10", ("ffmpeg",))
    assert (builder.lane.backend, builder.lane.label, list(stages(builder))[-1]) == ("cuda", "编译", "toolkit")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("schema: 2", "reads up to 1"),
        ("lanes: {a: b}", "is a list"),
        ("lanes: [{id: linux_gpu}]", "is taken"),
        ("lanes: [{id: ../a}]", "names a folder"),
        ("lanes: [{id: a, extends: linux-cdua}]", "Did you mean 'linux-cuda'"),
        ("lanes: [{id: a, extends: macos}]", "has no image"),
        ("lanes: [{id: a, image: {compilre: true}}]", "Did you mean 'compiler'"),
        ("lanes: [{id: a, image: {torch_build: cu1300}}]", "Did you mean 'cu130'"),
        ("lanes: [{id: a, image: {add_packages: ['a; b']}}]", "`add_packages` can't be 'a; b'"),
        ("lanes:\n\t- id: a", "not valid YAML"),
    ],
)
def test_a_wrong_lanes_file_is_refused_by_name(own_lanes, content, words):
    own_lanes(content)
    with pytest.raises(ConfigError, match=rf"lanes\.yaml.*{words}"):
        lanes()
