"""When `exercise` runs although the network is there."""

from types import SimpleNamespace

import pytest

from comfy_test.model.job import ExerciseJob
from comfy_test.runner.levels.exercise.level import _require_no_network
from comfy_test.runner.session import Skipped


@pytest.mark.parametrize(("by_name", "still_open"), [(False, None), (True, None), (True, "no"), (False, "no")])
def test_with_the_network_there_it_runs_only_by_name_and_says_so(by_name, still_open):
    notes = []
    session = SimpleNamespace(job=SimpleNamespace(exercise=ExerciseJob(by_name=by_name)), report=notes.append)

    if still_open and not by_name:
        with pytest.raises(Skipped, match="paid services") as skipped:
            _require_no_network(session, still_open)
        assert "--levels" in skipped.value.next_step
    else:
        _require_no_network(session, still_open)
        assert [note.code for note in notes] == ["network-not-cut"] * bool(still_open)
