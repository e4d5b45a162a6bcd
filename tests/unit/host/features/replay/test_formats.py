"""What earlier releases stored opens whole, and what later ones stored is refused."""

import json

import pytest

from comfy_test.host.features.replay.resolver import ReplayResolver
from comfy_test.host.features.replay.stored import open_stored
from comfy_test.host.io.journal import read_journal
from comfy_test.host.output.lock import lock_of
from comfy_test.host.output.results import results_of
from comfy_test.host.pack.trust import Trust
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import Sources
from tests.unit.host.features.replay.conftest import SAMPLES


def holds(new, old):
    """Whether all of `old` is in `new`, which may have further keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("format-*/*")), ids=lambda path: path.parent.name)
def test_a_sample_opens_whole_and_its_events_still_give_its_results_and_lock(sample):
    results = results_of(read_journal(sample / "events.jsonl"))
    with open_stored(str(sample), Sources()) as stored:
        opened = {
            "lock.json": [stored.lock, lock_of(read_journal(sample / "events.jsonl"), results)],
            "results.json": [stored.results(), results],
        }

    for name, documents in opened.items():
        written = json.loads((sample / name).read_bytes())
        assert [holds(document.model_dump(mode="json"), written) for document in documents] == [True, True]


@pytest.mark.parametrize(
    ("name", "command"),
    [("lock.json", ["rerun"]), ("events.jsonl", ["report", "--no-open"]), ("results.json", ["generate-index"])],
)
def test_a_later_format_is_refused(cli, lane, name, command):
    (lane / name).write_text((lane / name).read_text().replace('"schema":1', '"schema":2'))

    done = cli(*command, lane.parents[1] if name == "results.json" else lane)

    assert (done.code, "has format 2, and this comfy-test reads up to 1" in done.err) == (2, True)


@pytest.mark.parametrize("with_results", [True, False])
@pytest.mark.parametrize("ran", [True, False])
def test_a_lock_whose_runner_could_add_exercise_replays_it_only_if_it_ran(lane, tmp_path, ran, with_results):
    lock, results = (json.loads((lane / name).read_bytes()) for name in ("lock.json", "results.json"))
    lock["settings"]["exercise_when_idle"] = True
    if ran:
        lock["seeds"] = {}
        results["level_results"].append({"name": "exercise", "status": "passed"})
    (lane / "lock.json").write_text(json.dumps(lock))
    (lane / "results.json").write_text(json.dumps(results if with_results else results | {"run_id": "another"}))

    with open_stored(str(lane), Sources()) as stored:
        levels = ReplayResolver(stored, None, Request(trust=Trust(everything=True)), tmp_path).request.levels

    assert list(levels) == lock["settings"]["levels"] + ["exercise"] * ran


@pytest.mark.parametrize(("stored", "on"), [({}, False), ({"stand_ins": False}, False), ({"stand_ins": True}, True)])
def test_a_replay_has_stand_ins_only_if_its_lock_says_so(lane, tmp_path, stored, on):
    lock = json.loads((lane / "lock.json").read_bytes())
    (lane / "lock.json").write_text(json.dumps(lock | {"settings": lock["settings"] | stored}))

    with open_stored(str(lane), Sources()) as run:
        assert (
            ReplayResolver(run, None, Request(trust=Trust(everything=True)), tmp_path).request.options.stand_ins is on
        )
