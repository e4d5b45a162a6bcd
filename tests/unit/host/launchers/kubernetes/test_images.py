"""Which images a pool gets pushed, and which its Jobs may name."""

from dataclasses import replace

import pytest

from comfy_test.errors import BrokenError
from comfy_test.executors.kubernetes.pool import AllowedImages, Pool
from comfy_test.host.features.pool.wanted import variants_wanted_by
from comfy_test.host.images import stages
from comfy_test.host.images.nightly.newest import newest_lane, read_record
from comfy_test.host.images.spec import KnownImages
from comfy_test.host.launchers.kubernetes.images import PoolImages
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.plan.variants import variants_of
from comfy_test.host.request import Request
from comfy_test.model.lock import ImageInputs, LockedComfyUI, LockedImage, LockedImages
from tests.unit.host.samples import write

DIGEST = f"sha256:{'1' * 64}"


@pytest.fixture
def spec():
    return next(variants_of(Request(), PackConfig(), browser=False)).spec


def pushed_to(registry, recipe=None):
    lane = LockedImage(
        tag="comfy-test/lane:a", id="b", digests=(f"{registry}/lane@{DIGEST}",), recipe=recipe or stages.recipe()
    )
    inputs = ImageInputs(architecture="amd64", python="3.13", torch="2.10.0", torch_build="cpu")
    return KnownImages(
        images=LockedImages(lane=lane, inputs=inputs), comfyui=LockedComfyUI(source="c", commit="d" * 40)
    )


def test_a_stored_run_cannot_choose_an_image_outside_the_pools_registry(spec):
    images = PoolImages(Pool(registry="ours.invalid/a"))

    ours, theirs = (
        images.existing(replace(spec, known=pushed_to(each)), pytest.fail)
        for each in ("ours.invalid/a", "ours.invalid/ab")
    )

    assert (images.names_of(ours), theirs) == ((f"ours.invalid/a/lane@{DIGEST}", None), None)


def test_the_newest_lane_is_read_once_and_named_as_the_nodes_know_the_registry(spec):
    images, answers = PoolImages(Pool(registry="inside.invalid")), iter([pushed_to("outside.invalid/a")])

    found = [images.existing(replace(spec, comfyui_version="pushed"), lambda _: next(answers)) for _ in range(2)]

    assert [(images.names_of(each)[0], each.comfyui.commit) for each in found] == [
        (f"inside.invalid/lane@{DIGEST}", "d" * 40)
    ] * 2


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (b"", "is not JSON"),
        (pushed_to("r", "unknown").model_dump_json().encode(), "does not run in"),
        (None, "no browser"),
    ],
)
def test_a_newest_lane_that_cannot_serve_says_to_push_again(spec, record, words):
    with pytest.raises(BrokenError, match=f"{words}.*docker push"):
        read_record(
            pushed_to("r").model_dump_json().encode() if record is None else record, "r", replace(spec, browser=True)
        )


def test_each_kind_of_image_has_its_own_newest_tag(spec):
    kinds = [{}, {"python": "3.12"}, {"torch": "2.9.0"}, {"debian_packages": ("ffmpeg",)}, {"frontend": "1.2.3"}]

    assert len({newest_lane("r", replace(spec, **kind)) for kind in kinds}) == len(kinds)


def test_a_lists_packs_add_each_allowed_image_once(tmp_path):
    pythons = {"usual": "3.13", "older": "3.12", "alike": "3.12", "refused": "3.10"}
    for name, python in pythons.items():
        write(tmp_path / name, {"__init__.py": "", "comfy-test.toml": f'[test]\npython_version = "{python}"\n'})
    listing, said = write(tmp_path, {"packs": "\n".join(pythons)}) / "packs", []
    usual = list(variants_of(Request(), PackConfig()))

    wanted = variants_wanted_by(listing, Request(), usual, AllowedImages(python=("3.12",)), said.append)

    assert [variant.spec.python for variant in wanted] == ["3.12"]
    assert len(said) == 1 and "refused: The pool does not allow" in said[0]
