"""When the two levels run."""

from types import SimpleNamespace

import pytest

from comfy_test.host import run
from comfy_test.host.pack.neighbours import neighbour_named
from comfy_test.host.plan.plan import plan_run
from comfy_test.model.config import PeerPack
from comfy_test.model.job import ExerciseJob
from comfy_test.runner.levels.exercise.level import _require_no_network
from comfy_test.runner.session import Skipped
from tests.unit.host.samples import write


@pytest.fixture
def planned(cli, pack, monkeypatch):
    def plan(*flags, config=""):
        plans = []
        monkeypatch.setattr(run, "plan_run", lambda *given: plans.extend(plan_run(*given)) or [])
        done = cli("docker", "run", write(pack, {"comfy-test.toml": f"[test]\n{config}"}), *flags)
        return plans[0] if plans else done

    return plan


@pytest.mark.parametrize(
    ("flags", "config", "selected", "when_idle", "by_name"),
    [
        ([], "", False, True, False),
        (["--levels", "execution"], "", False, False, False),
        ([], 'levels = ["execution"]', False, False, False),
        (["--level", "validation"], "", False, False, False),
        (["-W", "blur"], "", False, False, False),
        (["--levels", "all"], "", True, False, False),
        (["--save-workflows", "suite"], "", True, False, False),
        (["--levels", "syntax, Exercise"], "", True, False, True),
        ([], 'levels = ["exercise"]', True, False, True),
    ],
)
def test_exercise_adds_itself_only_if_no_level_was_chosen(planned, flags, config, selected, when_idle, by_name):
    job = planned(*flags, config=config).job

    assert ("exercise" in job.levels, job.exercise.when_idle, job.exercise.by_name) == (selected, when_idle, by_name)
    assert job.sidecar or not selected


@pytest.mark.parametrize(("by_name", "still_open"), [(False, None), (True, None), (True, "no"), (False, "no")])
def test_with_the_network_there_it_runs_only_by_name_and_says_so(by_name, still_open):
    notes = []
    session = SimpleNamespace(job=SimpleNamespace(exercise=ExerciseJob(by_name=by_name)), report=notes.append)

    if still_open and not by_name:
        with pytest.raises(Skipped, match="--levels"):
            _require_no_network(session, still_open)
    else:
        _require_no_network(session, still_open)
        assert [note.code for note in notes] == ["network-not-cut"] * bool(still_open)


def test_neighbours_come_from_the_flag_and_the_config(planned):
    config = 'neighbours = ["ann/One", {repo = "bob/Two", tag = "v1"}]'

    both, narrowed = planned("--with", "cat/one@dev", config=config), planned("--levels", "syntax", config=config)

    assert [(each.name, each.source.repo) for each in both.neighbours] == [("one", "cat/one"), ("Two", "bob/Two")]
    assert (both.job.levels[-1], both.settings.neighbours, both.job.exercise.when_idle) == (
        "neighbours",
        ("one", "Two"),
        True,
    )
    assert (narrowed.neighbours, narrowed.dropped_levels) == ((), {"neighbours": "--levels leaves it out"})
    assert "neighbours" not in planned("--levels", "all").job.levels


@pytest.mark.parametrize(
    ("spec", "peer"),
    [
        ("git@git.invalid:ann/One.git", PeerPack(repo="git@git.invalid:ann/One.git")),
        ("https://me@git.invalid/ann/One@fix/it", PeerPack(repo="https://me@git.invalid/ann/One", branch="fix/it")),
    ],
)
def test_only_an_at_sign_after_the_name_starts_a_ref(spec, peer):
    assert (neighbour_named(spec).name, neighbour_named(spec).source) == ("One", peer)


@pytest.mark.parametrize(
    ("flags", "config", "words"),
    [
        (["--levels", "neighbours"], "", "--with"),
        (["--with", "nowhere"], "", "not a folder, owner/repo or git URL"),
        ([], 'neighbours = ["/etc"]', "not a folder, owner/repo or git URL"),
        ([], "[test.exercise]\nseconds = 0", "seconds"),
    ],
)
def test_wrong_usage(planned, flags, config, words):
    done = planned(*flags, config=config)

    assert (done.code, words in done.err) == (2, True), done.err


@pytest.mark.parametrize(
    ("flags", "config", "arguments"),
    [
        (
            ["--comfyui-arg", "--preview-method auto", "--comfyui-arg=--fast"],
            "",
            ("--preview-method", "auto", "--fast"),
        ),
        ([], 'comfyui_args = ["--user-directory", "/tmp/my files"]', ("--user-directory", "/tmp/my files")),
        (["--comfyui-arg=--fast"], 'comfyui_args = "--cache-none"', ("--fast",)),
    ],
)
def test_comfyuis_arguments_come_from_the_flag_or_else_the_config(planned, flags, config, arguments):
    assert planned(*flags, config=config).job.config.comfyui_args == arguments


@pytest.mark.parametrize("argument", ["--port=1", "--listen 0.0.0.0", "--front-end-version"])
def test_an_argument_that_comfy_test_decides_is_refused(planned, argument):
    assert planned(f"--comfyui-arg={argument}").code == 2
