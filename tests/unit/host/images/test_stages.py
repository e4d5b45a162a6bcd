from datetime import date
from pathlib import Path

import pytest

from comfy_test.host.images import stages
from comfy_test.host.images.comfyui import ComfyUI
from comfy_test.host.settings.sources import Sources

ALL = "base torch requirements lane system sidecar"
FROM_TORCH = "torch requirements lane system"


def tags(
    debian="sha256:1", torch="2.10.0", extra=(), identity="c1", needs=b"av\n", as_of=None, add=("a", "b"), **settings
):
    sources = Sources(**settings)
    comfyui = ComfyUI("anywhere", Path(), identity, identity, None, as_of, needs)
    base = stages.base_stage(debian, sources)
    triple = stages.torch_stage(base, torch, "cpu", extra, sources)
    requirements = stages.requirements_stage(triple, comfyui, extra, sources)
    lane = stages.lane_stage(requirements, comfyui)
    rest = (stages.system_stage(lane.tag, add, ()), stages.sidecar_stage(base.tag, sources))
    return {stage.kind: stage.tag for stage in (base, triple, requirements, lane, *rest)}


def changed(before, after):
    return " ".join(kind for kind in before if before[kind] != after[kind])


@pytest.mark.parametrize(
    ("change", "rebuilt"),
    [
        ({"debian": "sha256:2"}, ALL),
        ({"debian_mirror": "http://mirror.invalid"}, ALL),
        ({"package_index": "http://index.invalid"}, ALL),
        ({"torch": "2.9.1"}, FROM_TORCH),
        ({"torch_index": "package-index"}, FROM_TORCH),
        ({"extra": ["http://extra.invalid"]}, FROM_TORCH),
        ({"needs": b"av\nscipy\n"}, "requirements lane system"),
        ({"as_of": date(2025, 1, 1)}, "requirements lane system"),
        ({"identity": "c2"}, "lane system"),
        ({"add": ["a"]}, "system"),
        ({"add": ["b", "a"]}, ""),
        ({"needs": b"av\r\n"}, ""),
        ({"torch": "2.10.0/0.25.0/2.10.0"}, ""),
        ({"proxy": "http://proxy.invalid"}, ""),
    ],
)
def test_an_input_changes_its_own_stage_and_those_on_top(change, rebuilt):
    assert changed(tags(), tags(**change)) == rebuilt


def test_a_ca_bundle_counts_by_its_content(tmp_path):
    for name, text in {"a": "one", "b": "one", "c": "two"}.items():
        (tmp_path / name).write_text(text)
    assert changed(tags(ca_bundle=tmp_path / "a"), tags(ca_bundle=tmp_path / "b")) == ""
    assert changed(tags(ca_bundle=tmp_path / "a"), tags(ca_bundle=tmp_path / "c")) == ALL


@pytest.mark.parametrize(
    ("file", "rebuilt"),
    [
        ("dockerfiles/step.sh", ALL),
        ("dockerfiles/torch.Dockerfile", FROM_TORCH),
        ("images/runner.txt", "requirements lane system"),
        ("dockerfiles/bootstrap.py", "lane system sidecar"),
        ("images/sidecar.txt", "sidecar"),
    ],
)
def test_so_does_a_file_of_the_tools_own(monkeypatch, file, rebuilt):
    before, read = tags(), stages._data
    monkeypatch.setattr(stages, "_data", lambda path: read(path) + (b"#" if path == file else b""))
    assert changed(before, tags()) == rebuilt
