"""What a save makes --watch run again."""

import shutil

import pytest

from comfy_test.host.features.watch.affected import Contents, change_between, next_save, stamps_of
from comfy_test.host.io.git import Git
from comfy_test.host.output.results import results_of
from comfy_test.host.pack.checkout import open_local
from comfy_test.host.pack.config import read_config
from comfy_test.host.plan.plan import plan_run
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import Sources
from comfy_test.model import event as ev
from comfy_test.model.finding import finding
from tests.unit.host.samples import NODES, editor, run_started, write

FILES = {
    "__init__.py": NODES,
    "requirements.txt": "six\n-r more/extra.in\n-e ./vendor/lib[fast]\n",
    "more/extra.in": "",
    "vendor/lib/code.py": "",
    "sub/old.py": "",
    "web/a.js": "",
    "workflows/a.json": editor("Blur"),
    "workflows/b.json": editor("Sharpen"),
}
NEW_WORKFLOW = {"workflows/a.json": editor("Blur", "Save")}


def contents(root, **asked):
    pack = open_local(root)
    [plan] = plan_run(Request(**asked), pack, read_config(root, pack.source.files, None), Git(Sources()), watched=True)
    return Contents.of(plan, pack)


def after(root, saved, *events, outcome="complete", **asked):
    """`saved` is files, or a function that changes some. `events` are those of the last run."""
    old = contents(write(root, FILES), **asked)
    saved() if callable(saved) else write(root, saved)
    levels = old.plan.job.levels
    start = run_started(levels=levels, workflows=("a", "b"), strict=old.plan.job.config.strict)
    passes = [ev.LevelStarted(level="execution"), *(ev.WorkflowEnded(workflow=name, status="pass") for name in "ab")]
    passes = passes if "execution" in levels else []
    every = [start, *passes, *events, *(ev.LevelEnded(level=level) for level in levels), ev.RunEnded(outcome=outcome)]
    last = results_of(ev.Entry(n=0, t=0, event=event) for event in every)
    return change_between(old, contents(root, **asked), last)


def found(level, code, severity="error", **where):
    return ev.Found(finding=finding(severity, code, "Wrong.", "Mend it.", **where).model_copy(update={"level": level}))


@pytest.mark.parametrize(
    ("saved", "reach", "workflows"),
    [
        (NEW_WORKFLOW, "workflows", ("a",)),
        ({"workflows/c 渦.json": editor("Blur")}, "workflows", ("c 渦",)),
        ({"web/a.js": "1"}, "scripts", None),
        ({"web/a.js": "1", **NEW_WORKFLOW}, "scripts", None),
        ({"sub/old.py": "1"}, "code", None),
        ({"assets/cat.png": "1", **NEW_WORKFLOW}, "code", None),
        ({"workflows/a.json": FILES["workflows/a.json"]}, "code", None),
        ({"README.md": "1", **NEW_WORKFLOW}, "workflows", ("a",)),
        ({"README.md": "1", "sub/old.py": FILES["sub/old.py"]}, "code", None),
    ],
)
def test_a_save_reaches_as_far_as_its_files_can(root, saved, reach, workflows):
    change = after(root, saved)

    assert (change.reach, change.workflows) == (reach, workflows)


@pytest.mark.parametrize("name", ["requirements.txt", "more/extra.in", "vendor/lib/code.py", "install.py"])
def test_what_the_install_reads_takes_a_new_lane(root, name):
    assert after(root, {name: "# Saved\n"}) == f"{name} has changed"


def test_other_settings_take_a_new_lane(root):
    assert after(root, {"comfy-test.toml": "[test]\nres = 720"}) == "the settings have changed"


def test_a_removed_folder_goes_with_its_files(root):
    assert after(root, lambda: shutil.rmtree(root / "sub")).removed == ("sub", "sub/old.py")


@pytest.mark.parametrize(
    ("event", "reach", "workflows"),
    [
        (ev.WorkflowEnded(workflow="b", status="fail"), "workflows", ("a", "b")),
        (found("execution", "nan-output", workflow="b"), "workflows", ("a", "b")),
        (found("execution", "nan-output", "warning", workflow="b"), "workflows", ("a",)),
        (found("static_capture", "js-throws", workflow="b"), "scripts", None),
        (found("static_capture", "js-load-failed"), "scripts", None),
        (found("instantiation", "constructor-failed"), "code", None),
        (found("syntax", "syntax-error"), "code", None),
    ],
)
def test_what_failed_runs_again_whatever_was_saved(root, event, reach, workflows):
    change = after(root, NEW_WORKFLOW, event)

    assert (change.reach, change.workflows) == (reach, workflows)


def test_under_strict_a_warning_is_a_failure(root):
    assert after(root, NEW_WORKFLOW, found("registration", "core-monkey-patch", "warning"), strict=True).reach == "code"


@pytest.mark.parametrize(
    "event",
    [
        found("install", "torch-replaced"),
        found("registration", "pip-at-import"),
        found("setup", "model-download-failed"),
    ],
)
def test_a_fault_that_a_used_lane_would_hide_takes_a_new_one(root, event):
    assert isinstance(after(root, NEW_WORKFLOW, event), str)


def test_a_lane_that_ran_generated_graphs_is_not_kept(root):
    assert "generated graphs" in after(root, NEW_WORKFLOW, levels=("exercise",))


def test_a_broken_run_takes_a_new_lane(root):
    assert after(root, NEW_WORKFLOW, outcome="broken") == "the last run was broken"


def test_only_what_a_run_reads_counts_as_saved(root):
    request = Request(pack=str(write(root, {**FILES, ".gitignore": "*.swp"})), logs=root / "logs")
    seen = stamps_of(request)

    write(root, {"a.swp": "1", "logs/results.json": "1", "sub/__pycache__/old.pyc": "1", "README.md": "1"})
    assert stamps_of(request) == seen
    write(root, {"sub/old.py": "1"})
    assert next_save(request, seen) == stamps_of(request) != seen


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ann/pack"], "needs a folder"),
        (["{pack}", "--update-goldens"], "--update-goldens"),
        (["{pack}", "ann/pack"], "takes one pack"),
        (["{pack}", "--install-as", "git,manager"], "Name one lane"),
    ],
)
def test_what_cannot_be_watched_is_refused(cli, pack, arguments, words):
    done = cli("docker", "run", "--watch", *(each.format(pack=pack) for each in arguments))

    assert done.code == 2
    assert words in done.err
