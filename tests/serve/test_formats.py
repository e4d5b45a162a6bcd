"""A scenario run, its scores and its ledger, as an earlier release stored them, open whole."""

import json
import shutil

from comfy_test.scenarios.model.ledger import read_ledger
from comfy_test.scenarios.store.runs import runs_in
from tests.serve.stored import exported
from tests.unit.host.features.replay.conftest import SAMPLES
from tests.unit.host.features.replay.test_formats import holds


def test_a_scenario_run_of_format_1_opens_whole(client, logs):
    shutil.copytree(SAMPLES / "scenarios/format-1", logs)
    [run] = runs_in(logs)
    opened = {run.path / "run.json": run.run(), run.path / "progress.json": run.progress()}
    opened |= {run.path / "attempts" / key / "attempt.json": run.record(key) for key in run.attempts()}
    opened[logs / "ledger.json"] = read_ledger(logs)

    assert [
        file for file, new in opened.items() if not holds(new.model_dump(mode="json"), json.loads(file.read_bytes()))
    ] == []
    rows = [(row["label"], row["status"], row["scores"], row["comment"]) for row in exported(client)]
    assert rows == [("small", "passed", {"fit": 4}, "Good"), ("small", "failed", {}, ""), ("small", "broken", {}, "")]
    for page in ("/dashboard", f"/runs/{run.id}", f"/runs/{run.id}/attempts/make.1"):
        assert client.get(page).status_code == 200
