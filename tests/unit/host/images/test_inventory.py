import pytest

from comfy_test.host.images.catalogue import ImageRecord, is_our_tag
from comfy_test.host.images.inventory import Image, unneeded
from comfy_test.host.images.labels import label_instruction
from comfy_test.host.images.stages import recipe

KINDS = {"d": "debian", "b": "base", "t": "torch", "r": "requirements", "l": "lane", "y": "system", "s": "sidecar"}


def image(layers, torch="2.10.0", made_by=None, held=None):
    """Named by its layers, oldest first. The last one's letter is its kind."""
    kind = KINDS[layers.split()[-1][0]]
    known = {"recipe": made_by or recipe(), "torch": torch, "torch_build": "cpu", "sources": {}}
    record = ImageRecord.model_construct(**known, python="3.13") if kind in ("lane", "system") else None
    return Image(layers, f"comfy-test/{kind}:{'0' * 16}", kind, "", 0, 0, 0, tuple(layers.split()), (), record, held)


IMAGES = [
    *map(image, ["d", "d b0", "d b0 s", "d b", "d b s0", "d b s", "d b t", "d b t r1", "d b t r1 l", "d b t r1 l y"]),
    *map(image, ["d b t r2", "d b t r2 l", "d b t r2 l y"]),
    image("d b t2 r l", torch="2.11.0"),
    image("d b t r2 l2", made_by="an earlier version"),
]


def test_the_newest_lane_of_each_torch_stays_with_all_that_it_needs():
    gone = [each.id for each in unneeded(IMAGES, everything=False)]
    assert gone == ["d b t r1 l y", "d b t r1 l", "d b t r2 l2", "d b t r1", "d b0 s", "d b s0", "d b0"]


def test_all_spares_only_what_is_held_and_what_that_stands_on():
    images = [*IMAGES, image("d b0 t9", held="a container uses it")]
    assert {each.id for each in images} - {each.id for each in unneeded(images, True)} == {"d", "d b0", "d b0 t9"}


@pytest.mark.parametrize(
    ("tag", "ours"),
    [
        ("comfy-test/lane:0123456789abcdef", True),
        ("ghcr.io/ann/x/sidecar:0123456789abcdef", True),
        ("comfy-test/debian:trixie-1", True),
        ("comfy-test/lane:mine", False),
        ("comfy-test-linux-cuda:full", False),
        ("python:3.13-slim-trixie", False),
    ],
)
def test_which_names_are_ours(tag, ours):
    assert is_our_tag(tag) == ours


def test_a_label_stays_text():
    assert label_instruction({"a": 'C:\\$HOME "x"\nRUN y'}) == b'\nLABEL a="C:\\\\\\$HOME \\"x\\" RUN y"\n'
