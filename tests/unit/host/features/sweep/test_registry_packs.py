"""Packs as the Comfy Registry serves them: `id@version`, and the whole list."""

import json
from pathlib import Path

import pytest

from tests.comfy_registry import comfy_registry, zipped
from tests.unit.host.samples import closed_port

SOUND = {"__init__.py": "", "outcome": ""}
BUILT = SOUND | {".gitignore": "dist/\n", ".comfyignore": "dist/\n", "dist/ü a.js": "", ".git/config": "", "../out": ""}


@pytest.fixture
def registry(monkeypatch):
    packs = {
        "Blur": {"1.0.0": zipped(BUILT), "1.1.0": zipped(SOUND)},
        "unpublished": {},
        "banned-pack": {"1.0.0": zipped(SOUND)},
        "sharpen": {"0.1.0": zipped(SOUND)},
        "tiles": {"2.0.0": zipped(SOUND)},
    }
    with comfy_registry(packs) as server:
        monkeypatch.setenv("COMFY_TEST_COMFY_REGISTRY", server.url)
        yield server


def lock_of(done):
    return json.loads(Path(json.loads(done.out)[0]["dir"], "lock.json").read_text())


def test_the_lane_gets_every_file_of_the_archive_by_the_registrys_route(sweep, launcher, registry, monkeypatch):
    jobs, run = [], launcher.run
    monkeypatch.setattr(launcher, "run", lambda attempt: (jobs.append(attempt.plan.job), run(attempt)))

    done = sweep("Blur@1.0.0")

    [job] = jobs
    assert (done.code, lock_of(done)["pack"]["release"], job.install_as) == (0, "Blur@1.0.0", "registry")
    assert (job.pack.folder, job.pack.withheld) == ("Blur", ())
    assert set(job.pack.files) == {"__init__.py", "outcome", ".gitignore", ".comfyignore", "dist/ü a.js", "out"}


def test_latest_is_locked_as_its_version_after_a_short_outage(sweep, registry):
    registry.outages = 1

    assert lock_of(sweep("Blur@latest"))["pack"]["release"] == "Blur@1.1.0"


def test_a_neighbour_may_come_from_the_registry(sweep, launcher, registry, monkeypatch):
    seen = []
    monkeypatch.setattr(launcher, "run", lambda attempt: seen.extend(each.release for each in attempt.neighbours))

    sweep("Blur@1.1.0", "--with", "sharpen@latest")

    assert seen == ["sharpen@0.1.0"]


def test_the_whole_list_is_swept_and_a_new_version_is_compared_with_the_last(sweep, registry):
    first = sweep("--packs-from", "registry")
    registry.packs["tiles"]["2.0.1"] = zipped(SOUND | {"outcome": "KeyError: 'x'"})

    second = sweep("--packs-from", "registry", "--against", "previous")

    assert [name for name, _ in first.verdicts] == ["Blur", "sharpen", "tiles"]
    assert "nothing to fetch: unpublished, banned-pack" in first.err
    assert (second.code, (second.folder / "regressions.txt").read_text().split()[-1]) == (1, "tiles@2.0.1")
    assert "Caused by the pack's own change" in second.err


@pytest.mark.parametrize(
    ("name", "archive", "words"),
    [
        ("absent@1.0.0", b"", "does not serve absent@1.0.0"),
        ("odd@9.9.9", b"", "does not serve odd@9.9.9"),
        ("odd@1.0.0", b"<html>", "can't be unpacked"),
        ("odd@1.0.0", zipped({"README.md": ""}), "is not a node pack"),
        ("odd@1.0.0", zipped(SOUND | {"large": "0" * 2**21}), "--max-pack-size"),
    ],
    ids=["id", "version", "no zip", "no pack", "too large"],
)
def test_what_the_registry_cannot_give_is_a_usage_error(sweep, registry, name, archive, words):
    registry.packs["odd"] = {"1.0.0": archive}

    done = sweep(name, "--max-pack-size", "1m")

    assert (done.code, words in done.err) == (2, True), done.err


def test_a_registry_that_does_not_answer_is_broken_before_the_sweep_begins(sweep, tmp_path):
    with closed_port() as url:
        done = sweep("--packs-from", "registry", "--comfy-registry", url)

    assert (done.code, "can't be reached" in done.err, (tmp_path / "logs").exists()) == (3, True, False)
