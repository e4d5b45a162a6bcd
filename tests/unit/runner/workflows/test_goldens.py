"""Goldens as the host stores them, against outputs as the runner keeps them."""

import io
import json
import random
from pathlib import Path

import pytest
from PIL import Image, ImageChops

from comfy_test.comfyui.pictures import Picture, read_picture
from comfy_test.host.features.goldens.store import NewGolden, store_goldens
from comfy_test.host.pack.checkout import open_local
from comfy_test.model.config import TestConfig
from comfy_test.model.job import GoldensJob, Job, JobPack, Places
from comfy_test.runner.process.events import Events
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.policy import finding_for
from comfy_test.runner.workflows.compare import distance
from comfy_test.runner.workflows.goldens import compare_goldens
from comfy_test.runner.workflows.outputs import LONGEST_TEXT, keep_outputs

FOLDER = "tests/goldens/cpu/w"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 90\n"


def grey(size=(64, 64), level=100, patch=None, by=0):
    image = Image.new("RGB", size, (level,) * 3)
    if patch:
        image.paste((level, level + by, level), patch)
    return image


class Lane:
    def __init__(self, folder):
        self.folder, self.pack = folder, folder / "packs/Pack"
        self.goldens = self.pack / FOLDER
        for made in (self.pack, folder / "ComfyUI/output"):
            made.mkdir(parents=True)

    def show(self, items, mask=None, seed=0, **goldens):
        """A text, a picture or a list of frames each."""
        places = {name: str(self.folder / sub) for name, sub in [("packs", "packs"), ("comfyui", "ComfyUI")]}
        job = Job(
            platform="linux",
            pack=JobPack(name="Pack", folder="Pack", files=open_local(self.pack).files.paths),
            levels=(),
            config=TestConfig(),
            secret_values=(mask,) if mask else (),
            seed=seed,
            places=Places(output=str(self.folder / "out"), **places),
            goldens=GoldensJob(**{"tolerances": {"w": TestConfig().goldens.tolerance}, **goldens}),
        )
        self.told = io.StringIO()
        session = Session(job, Events(self.told, 100))
        shown = {"3": {"items": [self._saved(number, item) for number, item in enumerate(items)]}}
        return session, keep_outputs(session, "w", {"3": {"class_type": "Shows"}}, shown)

    def store(self, *items, **job):
        fresh = []
        for output in self.show(items, **job)[1]:
            picture = output.file and read_picture(self.folder / "out" / output.file)
            fresh.append(
                NewGolden(output, picture.as_png(), len(picture.frames))
                if picture
                else NewGolden(output, output.text.encode())
            )
        store_goldens(self.pack.resolve(), FOLDER, fresh, 0)

    def compare(self, *items, **job):
        session, outputs = self.show(items, **job)
        self.findings = [finding_for(each) for each in compare_goldens(session, "w", outputs)]
        return [(found.severity, found.code) for found in self.findings]

    def _saved(self, number, item):
        if isinstance(item, str):
            return item
        name = f"{number}.flac" if isinstance(item, bytes) else f"{number}.png"
        file = Path(self.folder, "ComfyUI/output", name)
        if isinstance(item, bytes):
            file.write_bytes(item)
        elif isinstance(item, list):
            item[0].save(file, save_all=True, append_images=item[1:])
        else:
            item.save(file)
        return {"type": "output", "filename": name}


@pytest.fixture
def lane(tmp_path):
    return Lane(tmp_path)


DIFFERS = [("error", "golden-differs")]


def test_rounding_passes_wherever_it_falls(lane):
    dice = random.Random(0)
    noisy = Image.frombytes("RGB", (64, 64), bytes(dice.choice((99, 100, 101)) for _ in range(64 * 64 * 3)))
    lane.store(grey(), grey())

    assert lane.compare(noisy, grey(level=99)) == []


@pytest.mark.parametrize(
    ("size", "change", "amount"),
    [
        ((1024, 1024), {"patch": (6, 6, 10, 10), "by": 8}, 2),  # Across the corners of four cells of a grid.
        ((1024, 1024), {"patch": (1023, 1023, 1024, 1024), "by": 128}, 2),
        ((64, 64), {"level": 102}, 2),
        ((1, 1), {"level": 103}, 3),
        ((3, 50), {"level": 103}, 3),
    ],
)
def test_a_small_or_a_slight_change_fails(lane, size, change, amount):
    lane.store(grey(size))

    assert lane.compare(grey(size, **change)) == DIFFERS
    assert f"Shows (node 3) output 1 differs from its golden by {amount} levels" in lane.findings[0].message
    assert lane.compare(grey(size, **change), tolerances={"w": amount}) == []


def test_the_map_is_lit_where_the_pictures_differ():
    old, new = grey(), grey(patch=(10, 20, 14, 24), by=40)
    apart = distance(*(Picture((image.convert("RGBA"),)) for image in (old, new)))

    assert apart.map.getbbox() == ImageChops.difference(old, new).getbbox()
    assert (apart.map.getextrema(), apart.changed) == ((0, 255), 16 / 64**2)


def test_transparency_and_sixteen_bits_count(lane):
    lane.store(grey(), Image.new("I;16", (8, 8), 20_000))

    assert lane.compare(grey().convert("RGBA"), Image.new("I;16", (8, 8), 20_001)) == []
    assert (
        lane.compare(Image.new("RGBA", (64, 64), (100, 100, 100, 250)), Image.new("I;16", (8, 8), 30_000))
        == DIFFERS * 2
    )


def test_every_frame_of_an_animation_counts(lane):
    frames = [grey(level=level) for level in (10, 20, 30)]
    lane.store(frames)

    assert lane.compare(frames) == []
    assert lane.compare([*frames[:2], grey(level=40)]) == DIFFERS
    assert "in frame 3" in lane.findings[0].message
    assert lane.compare(frames[:2]) == [("error", "golden-resized")]


def test_what_is_gone_new_or_of_another_kind_is_told(lane):
    lane.store(grey(), "some words")

    assert lane.compare() == [("error", "golden-output-gone")] * 2
    assert lane.compare("some words", grey()) == DIFFERS * 2
    assert lane.compare(grey(), "some words", b"a sound") == []
    assert lane.compare(grey(), "some words", grey()) == [("warning", "golden-missing")]
    assert "output 3" in lane.findings[0].message


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("Shows-3-1.png", POINTER, "Git LFS pointer"),
        ("Shows-3-2.txt", POINTER, "Git LFS pointer"),
        ("goldens.json", POINTER, "Git LFS pointer"),
        ("Shows-3-1.png", "no picture", "damaged"),
        ("Shows-3-1.png", None, "absent"),
        ("goldens.json", "<<<<<<< HEAD", "not JSON"),
        ("goldens.json", '{"schema": 2}', "has format 2"),
        (
            "goldens.json",
            json.dumps({"schema": 1, "outputs": [{"node_id": "3", "node": "", "position": 1, "file": "../a.png"}]}),
            "damaged",
        ),
    ],
)
def test_a_golden_that_cant_be_read_is_no_pass(lane, name, content, words):
    lane.store(grey(), "some words")
    (lane.goldens / name).write_text(content) if content else (lane.goldens / name).unlink()

    assert lane.compare(grey(), "some words") == [("error", "golden-unreadable")]
    assert words in lane.findings[0].message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_line_ends_and_a_bom_are_no_difference(lane, encoding):
    lane.store("één\r\ntwee\n")
    for file in lane.goldens.iterdir():
        file.write_bytes(file.read_text("utf-8").replace("\n", "\r\n").encode(encoding))

    assert lane.compare("één\r\ntwee\n") == []
    assert lane.compare("één\r\ndrie\n") == DIFFERS
    assert "over 3 of 9 characters, from line 2" in lane.findings[0].message


def test_the_end_of_a_long_text_counts(lane):
    lane.store("x" * LONGEST_TEXT + "end")

    assert lane.compare("x" * LONGEST_TEXT + "end") == []
    assert lane.compare("x" * LONGEST_TEXT + "END") == lane.compare("x" * LONGEST_TEXT) == DIFFERS


def test_a_secret_may_differ_and_is_never_shown(lane):
    lane.store("key first-secret, a", mask="first-secret")

    assert lane.compare("key other-secret, a", mask="other-secret") == []
    assert lane.compare("key other-secret, b", mask="other-secret") == DIFFERS
    assert "secret" not in f"{lane.findings}{lane.told.getvalue()}{(lane.goldens / 'Shows-3-1.txt').read_text()}"


def test_with_no_goldens_nothing_is_said(lane):
    assert lane.compare(grey(), "some words") == []
    assert "golden" not in lane.told.getvalue()


def test_another_backends_goldens_are_not_used(lane):
    lane.store(grey())

    assert lane.compare(grey(level=0), backend="cuda") == []
    assert "has goldens for cpu but not for cuda" in lane.told.getvalue()


def test_an_update_or_the_config_lets_a_difference_pass(lane):
    lane.store(grey())

    assert lane.compare(grey(level=0), grey(), updating=True) == [("note", "golden-differs")]
    assert lane.compare(grey(level=0), tolerances={}) == []


def test_another_seed_is_pointed_out(lane):
    lane.store(grey())

    assert lane.compare(grey(level=0), seed=5) == DIFFERS
    assert "--seed 0" in lane.findings[0].hint
