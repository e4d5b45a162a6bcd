"""Versions of torch and the frontend, looked up by the real uv in indexes on disk."""

import io
from pathlib import Path

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.images.chain import chain_on
from comfy_test.host.images.comfyui import ComfyUI
from comfy_test.host.images.releases import require_releases, resolved
from comfy_test.host.io.journal import Journal
from comfy_test.host.pack.config import read_config
from comfy_test.host.plan.variants import variants_of
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import Sources
from tests.e2e.harness import wheel, write

FRONTEND = "comfyui-frontend-package"
COMFYUI = ComfyUI("anywhere", Path(), "c1", "c1", None, None, b"torch\r\ncomfyui_frontend_package==1.0.0  # UI\r\n")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    monkeypatch.setenv("COMFY_TEST_CACHE_DIR", str(tmp_path / "cache"))

    def add(index, *releases):
        for name, version in (release.split("==") for release in releases):
            folder = tmp_path / index / name
            wheel(folder, name, version, {})
            links = (f'<a href="{file.name}">{file.name}</a>' for file in folder.glob("*.whl"))
            (folder / "index.html").write_text("\n".join(links))

    add("cpu", "torch==2.11.0+cpu", "torch==2.16.0+cpu", "torchvision==0.29.2+cpu", "torchaudio==2.11.1+cpu")
    add("packages", f"{FRONTEND}==1.0.0", f"{FRONTEND}==1.2.0", f"{FRONTEND}==1.3.0", "torchaudio==2.11.1")
    return add


@pytest.fixture
def log():
    return io.StringIO()


@pytest.fixture
def resolve(tmp_path, publish, log):
    mirror = f"{tmp_path.as_uri()}/{{build}}"

    def of(lane="linux-cpu", config="", torch_index=mirror, **request):
        sources = Sources(torch_index=torch_index, package_index=(tmp_path / "packages").as_uri())
        settings = read_config(write(tmp_path / "pack", {"comfy-test.toml": config}))
        [variant] = variants_of(Request(lanes=(lane,), sources=sources, **request), settings)
        return resolved(variant.spec, Journal(log))

    return of


def stages(spec):
    return {stage.kind: stage for stage in chain_on("sha256:1", spec, COMFYUI).stages}


def test_a_new_torch_is_the_default_once_it_is_looked_up_again(resolve, publish):
    assert resolve().torch == "2.16.0"

    publish("cpu", "torch==9.0.0+cpu", "torchvision==9.1.0+cpu")

    assert resolve().torch == "2.16.0"
    assert resolve(refresh=True).torch == resolve(torch="9.0.0").torch == "9.0.0/9.1.0/2.11.1"


def test_a_build_whose_index_has_no_torchaudio_takes_it_from_the_package_index(resolve, publish):
    publish("cu132", "torch==2.16.0+cu132", "torchvision==0.29.2+cu132", "torchaudio==2.2.0")

    arguments = stages(resolve("linux-cu132"))["torch"].args

    assert arguments["TRIPLE"] == "torch==2.16.0 torchvision==0.29.2 torchaudio==2.11.1"
    assert arguments["FROM_TORCH_INDEX"] == "torch==2.16.0 torchvision==0.29.2"


@pytest.mark.parametrize(("lane", "torch"), [("linux-cu128", "2.10.0"), ("linux-cuda", "2.14.1")])
def test_a_cuda_lane_gets_the_package_indexs_newest_torch_of_its_build(resolve, lane, torch):
    assert resolve(lane, torch_index="package-index").torch == torch


def test_a_torch_of_another_cuda_is_refused_before_it_is_built(resolve):
    assert resolve(torch="2.16.0", torch_index="package-index").torch_build == "cu132"
    with pytest.raises(BrokenError, match=r"is a cu132 build.* to 2\.14\.1"):
        resolve("linux-cuda", torch="2.16.0", torch_index="package-index")


def test_an_index_that_stops_answering_leaves_the_last_answer_and_says_so(resolve, publish, tmp_path, log):
    publish("cpu", "torch==9.0.0+cpu")
    resolve()
    (tmp_path / "cpu").rename(tmp_path / "gone")

    assert resolve(refresh=True).torch == "9.0.0/0.29.2/2.11.1"
    assert "can't be looked up" in log.getvalue()


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"torch": "2.12.1"}, r"no torch 2\.12\.1 for Python 3\.13 at .*: choose 2\.11\.0, 2\.16\.0 or 'latest'\.$"),
        ({"torch": "99.0"}, r"no torch 99\.0 .*: choose 2\.16\.0 or 'latest'\.$"),
        ({"torch": "2.3.1"}, r"use one of 2\.8\.0"),
        ({"torch": "2.7.0/0.22.0"}, "all three spelled out"),
        ({"torch": "1/2/3 --pre"}, "all three spelled out"),
        ({"frontend": "1.1.0"}, r"no comfyui-frontend-package 1\.1\.0 .*: choose 1\.0\.0, 1\.2\.0 or 'latest'\.$"),
        ({"frontend": "1.2.0\n--pre"}, "Unknown frontend version"),
    ],
)
def test_a_version_that_does_not_exist_gets_the_choices(resolve, log, asked, words):
    with pytest.raises(ConfigError, match=words):
        require_releases(resolve(**asked), ["torch", "requirements"], Journal(log))


def test_a_packs_indexes_reach_torch_only_if_it_spells_out_all_three(resolve):
    config = '[test]\nextra_pip_indices = "https://extra.invalid"'

    assert stages(resolve(config=config))["torch"].args["UV_EXTRA_INDEX_URL"] is None
    spelled = stages(resolve(config=config, torch="2.7.0+cpu/0.22/2.7"))["torch"].args
    assert spelled["UV_EXTRA_INDEX_URL"] == "https://extra.invalid"
    assert spelled["TRIPLE"] == "torch==2.7.0+cpu torchvision==0.22 torchaudio==2.7"


@pytest.mark.parametrize(
    ("asked", "version"),
    [({"frontend": "V1.2.0"}, "1.2.0"), ({"config": '[test]\nfrontend_version = " Latest"'}, "1.3.0")],
)
def test_a_chosen_frontend_takes_the_place_of_comfyuis_own(resolve, asked, version):
    plain, chosen = stages(resolve()), stages(resolve(**asked))

    assert chosen["requirements"].files["requirements.txt"] == f"torch\n{FRONTEND}=={version}\n".encode()
    assert chosen["torch"].tag == plain["torch"].tag


def test_a_comfyui_with_a_built_in_frontend_cannot_serve_another(resolve):
    old = ComfyUI("anywhere", Path(), "c1", "c1", None, None, b"torch\n")

    with pytest.raises(ConfigError, match=r"can't serve frontend 1\.2\.0"):
        chain_on("sha256:1", resolve(frontend="1.2.0"), old)


@pytest.mark.parametrize("content", ["", '{"checked": 1e99, "versions": []}'])
def test_a_damaged_note_of_the_newest_release_is_looked_up_again(resolve, tmp_path, content):
    before = resolve()
    [note] = tmp_path.glob("cache/releases/*.json")
    note.write_text(content)

    assert resolve() == before
