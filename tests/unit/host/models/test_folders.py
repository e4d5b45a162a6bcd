import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.models import folders
from comfy_test.host.models.folders import index_models
from tests.e2e.harness import write

YAML = """# é
comfyui:
    base_path: ../store
    is_default: true
    custom_nodes: nodes
    download_model_base: all
    loras: |
        one

        absent
empty:
"""


def seen_in_the_lane(*given):
    """Each model's content, read through the mounts."""
    shelf = index_models(given)
    outside = {inside: path for path, inside in shelf.mounts.items()}

    def read(file):
        _, top, number, *rest = file.split("/")
        real = outside[f"/{top}/{number}"].joinpath(*rest)
        assert real == real.resolve()
        return real.read_text()

    return {path: read(model.file) for path, model in shelf.models.items()}


@pytest.mark.parametrize(
    "saved", [YAML.encode(), YAML.replace("\n", "\r\n").encode("utf-8-sig"), YAML.encode("utf-16")]
)
@pytest.mark.parametrize("named", ["", "models"])
def test_a_comfyui_brings_its_extra_paths_and_its_own_files_win(tmp_path, saved, named):
    write(tmp_path / "store", {"one/a.pt": "theirs", "one/b.pt": "b", "nodes/x.py": "", "all/vae/c.pt": "c"})
    home = write(tmp_path / "ComfyUI", {"folder_paths.py": "", "models/loras/a.pt": "own", folders.EXTRA_PATHS: saved})

    assert seen_in_the_lane(home / named) == {"loras/a.pt": "own", "loras/b.pt": "b", "vae/c.pt": "c"}


def test_links_are_followed_but_not_in_circles_or_upwards(tmp_path):
    write(tmp_path, {"m/vae/a.pt": "a", "disk/b.pt": "b", "blobs/123": "c", "private": "no"})
    links = {"same.pt": "a.pt", "far": "../../disk", "c.pt": "../../blobs/123", "up": "../..", "gone": "x", "o": "o"}
    for name, target in links.items():
        (tmp_path / "m/vae" / name).symlink_to(target)

    assert seen_in_the_lane(tmp_path / "m") == {
        "vae/a.pt": "a",
        "vae/same.pt": "a",
        "vae/far/b.pt": "b",
        "vae/c.pt": "c",
    }


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "not a folder or a file"), ("a: [", "not valid YAML"), ("- a", "not laid out"), (b"a: \xe9", "not UTF-8")],
)
def test_what_is_no_model_folder_is_refused(tmp_path, content, words):
    if content:
        write(tmp_path, {"paths.yaml": content})
    with pytest.raises(ConfigError, match=words):
        index_models([tmp_path / "paths.yaml"])


def test_so_is_one_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "MAX_FILES", 2)
    with pytest.raises(ConfigError, match="Name a smaller folder"):
        index_models([write(tmp_path, dict.fromkeys("abc", ""))])
