"""`min_nodes_run` and `must_run`, from the config to the verdict, in a lane that only emits events."""

from types import SimpleNamespace

import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.pack.workflows import Filters
from comfy_test.host.request import Request
from comfy_test.host.run import run_on
from comfy_test.model import event as ev
from comfy_test.model.finding import finding
from tests.unit.host.samples import editor, write

TOO_FEW, SKIPPED, NOTE = "too-few-nodes-ran", "required-workflow-skipped", "config-no-effect"
MUST = "[test.workflows]\nmust_run = "


def events_of(job, trouble):
    """Blur runs in the workflow `blur`. The workflow `heavy` lacks a model, so Sharpen does not run."""
    for name in job.levels:
        yield ev.LevelStarted(level=name)
        reason = job.skipped_levels.get(name) or (trouble and name not in ("syntax", "install") and "needs install")
        if name == "install" and trouble == "failed":
            yield ev.Found(finding=finding("error", "syntax-error", "No.", "Fix it."))
        if name == "registration" and not reason:
            yield ev.ServerSeen(comfyui_version="1", frontend_version="1", nodes=("Blur", "Sharpen"))
        for flow in job.workflows if name.startswith("execution") and not reason else ():
            why = flow.excluded or ("a model is absent" if flow.name == "heavy" else None)
            outcome = {"status": "skipped", "error": why} if why else {"status": "pass", "nodes_ran": ["Blur"]}
            yield ev.WorkflowEnded(workflow=flow.name, **outcome)
        outcome = "skipped" if reason else "broken" if trouble == "broken" else "ran"
        yield ev.LevelEnded(level=name, outcome=outcome, reason=reason or None)


@pytest.fixture
def results(pack, tmp_path):
    def run(config, trouble=None, **asked):
        def lane(attempt):
            for event in events_of(attempt.plan.job, trouble):
                attempt.journal.emit(event)

        write(pack, {"comfy-test.toml": f"[test]\n{config}", "workflows/heavy.json": editor("Sharpen")})
        request = Request(pack=str(pack), logs=tmp_path / "logs", **asked)
        return run_on(lambda _: SimpleNamespace(run=lane, close=lambda: None), request)[0].results

    return run


@pytest.mark.parametrize(
    ("config", "asked", "code"),
    [
        ("min_nodes_run = 1", {}, None),
        ('min_nodes_run = "50%"', {}, None),
        ("min_nodes_run = 2", {}, TOO_FEW),
        ('min_nodes_run = "51%"', {}, TOO_FEW),
        ('min_nodes_run = "1%"\nlevels = "install"', {}, TOO_FEW),
        ("min_nodes_run = 2", {"levels": ("all",)}, TOO_FEW),
        ("min_nodes_run = 2", {"levels": ("execution",)}, NOTE),
        ("min_nodes_run = 2", {"filters": Filters(("blur",))}, NOTE),
        ("min_nodes_run = 1\n[test.linux]\nskip_workflow = true", {}, NOTE),
        (MUST + '["blur"]', {}, None),
        (MUST + '["workflows/heavy.json"]', {}, SKIPPED),
        (MUST + '"all"', {}, SKIPPED),
        (MUST + '"all"\ncpu = ["blur"]\ncuda = "all"', {}, None),
        (MUST + '"heavy"\ncpu = ["blur"]\ncuda = "all"', {}, None),
        (MUST + '"heavy"\ncpu = ["blur"]', {}, NOTE),
        (MUST + '"heavy"', {"filters": Filters(("heavy",))}, SKIPPED),
        (MUST + '"heavy"', {"filters": Filters(("blur",))}, NOTE),
        (MUST + '"heavy"', {"filters": Filters(consumer=False)}, NOTE),
        (MUST + '"heavy"', {"last_level": "validation"}, NOTE),
        (MUST + '"heavy"\n[test.linux]\nskip_workflow = true', {}, NOTE),
        ('levels = "validation"\n' + MUST + '"blur"', {}, SKIPPED),
    ],
)
def test_an_unmet_requirement_fails_only_a_run_that_could_have_met_it(results, config, asked, code):
    found = results(config, **asked)

    assert [each.code for each in found.findings] == [code] * bool(code)
    assert found.verdict == ("failed" if code in (TOO_FEW, SKIPPED) else "passed")


@pytest.mark.parametrize("trouble", ["broken", "failed"])
def test_a_run_that_never_had_the_nodes_gets_notes(results, trouble):
    found = results("min_nodes_run = 1\n" + MUST + '"all"', trouble)

    assert found.verdict == trouble
    assert [each.code for each in found.findings if each.level == "requirements"] == [NOTE, NOTE]


def test_a_workflow_that_the_config_leaves_out_has_a_next_step(results):
    assert "`cpu`" in results('[test.workflows]\ncpu = ["blur"]').workflows[1].next_step


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (MUST + '["blurr"]', "workflows: blur, heavy"),
        *((f"min_nodes_run = {value}", "whole percentage") for value in ("-1", "true", "0.8", '"101%"', '"many"')),
    ],
)
def test_a_wrong_requirement_is_a_config_error(results, config, words):
    with pytest.raises(ConfigError, match=words):
        results(config)
