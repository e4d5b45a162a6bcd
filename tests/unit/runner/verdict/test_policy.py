"""The table that gives each severity, with a case for each row, and the controls that feed it."""

import ast
import re
from pathlib import Path

import pytest

import comfy_test
from comfy_test.model import codes
from comfy_test.runner.verdict.controls import with_other_inputs, without_pack
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.verdict.policy import finding_for, ruling_on

STOPPED = {"effect": "stopped"}


@pytest.mark.parametrize(
    ("code", "facts", "ruling"),
    [
        ("node-raised", {"owner": "tool", "certain": True}, "broken"),
        ("js-breaks-reload", {"without_pack": "same"}, "no finding"),
        ("js-breaks-reload", {"without_pack": "changed"}, "error"),
        ("js-breaks-reload", {"without_pack": "untried"}, "warning"),
        ("node-raised", STOPPED | {"need": "a model", "certain": True}, "not run"),
        ("node-raised", STOPPED | {"refusal": True, "input": "generated"}, "no finding"),
        ("node-raised", STOPPED | {"refusal": True}, "error"),
        ("exception-swallowed", {"effect": "handled", "input": "degenerate"}, "no finding"),
        ("exception-swallowed", {"effect": "handled", "certain": True}, "warning"),
        ("node-raised", STOPPED | {"stand_in": "a photo", "with_other_input": "changed"}, "not run"),
        ("node-raised", STOPPED | {"stand_in": "a photo", "with_other_input": "same"}, "error"),
        ("node-raised", STOPPED | {"stand_in": "a photo", "with_other_input": "untried"}, "warning"),
        ("node-raised", STOPPED | {"stand_in": "a model", "input": "generated"}, "not run"),
        ("golden-differs", {"effect": "harmless"}, "note"),
        ("node-raised", STOPPED | {"input": "blank"}, "note"),
        ("wrong-dtype", {"owner": "other"}, "note"),
        ("nan-output", {"owner": "other", "effect": "broke"}, "warning"),
        ("js-throws", {"doubtful": True}, "warning"),
        ("wrong-shape", {"effect": "tolerated"}, "warning"),
        ("workflow-invalid", {"input": "incidental"}, "warning"),
        ("node-raised", STOPPED | {"certain": True, "input": "blank"}, "error"),
        ("nan-output", {"effect": "broke", "input": "degenerate"}, "warning"),
        ("return-mismatch", {"effect": "broke", "input": "generated", "with_other_input": "changed"}, "warning"),
        ("mixed-devices", STOPPED | {"input": "generated", "passes_on_cpu": True}, "error"),
        ("mixed-devices", STOPPED | {"input": "degenerate", "passes_on_cpu": True}, "warning"),
        ("mixed-devices", STOPPED | {"doubtful": True, "passes_on_cpu": True}, "warning"),
        ("node-hangs", STOPPED | {"input": "generated"}, "warning"),
        ("nan-output", {"effect": "broke", "input": "generated"}, "error"),
        ("core-monkey-patch", {"effect": "broke"}, "error"),
        ("core-monkey-patch", {}, "warning"),
        ("stand-in-input", {}, "note"),
        ("import-failed", {}, "error"),
    ],
)
def test_the_first_row_that_fits_decides(code, facts, ruling):
    evidence = Evidence(code, "It fails.", "Fix it.", **facts)
    found = finding_for(evidence)

    assert ruling_on(evidence) == ruling
    assert (found and found.severity) == (ruling if ruling in ("note", "warning", "error") else None)


def test_each_codes_own_severity_is_the_first_that_the_manual_gives():
    rows = re.findall(r'# (error|warning|note)[a-z, ]*: .*\n(?: +#   .*\n)* +"(.+)",', Path(codes.__file__).read_text())

    assert {code: ruling_on(Evidence(code, "", "")) for code in codes.CODES} == {code: own for own, code in rows}


def test_only_the_policy_picks_a_severity_in_the_runner():
    """Other code may compare a severity, but may neither pass one on nor make a finding."""
    picking = []
    for file in Path(comfy_test.__file__).with_name("runner").rglob("*.py"):
        tree = ast.parse(file.read_text("utf-8"))
        reading = {id(part) for each in ast.walk(tree) if isinstance(each, ast.Compare) for part in ast.walk(each)}
        for node in ast.walk(tree) if file.name != "policy.py" else ():
            names_one = isinstance(node, ast.Constant) and node.value in ("warning", "note", "severity")
            makes_one = isinstance(node, ast.Call) and ast.unparse(node.func) in ("finding", "Finding")
            if makes_one or (names_one and id(node) not in reading):
                picking.append(f"{file.name}:{node.lineno}")

    assert picking == []


@pytest.mark.parametrize(
    ("runs", "result"),
    [([], "untried"), ([None], "untried"), ([True, None], "same"), ([True, None, False, "never run"], "changed")],
)
def test_an_input_is_varied_until_the_fault_goes_away(runs, result):
    tried = []

    assert with_other_inputs(runs, lambda run: tried.append(run) or run) == result
    assert "never run" not in tried


def test_the_run_without_the_pack_is_shared_and_is_made_only_for_a_suspect():
    suspects = [Evidence("js-uncaught", "", "", cause=cause) for cause in ("ours", "everyone's")]

    assert [each.without_pack for each in without_pack(suspects, lambda: ["everyone's"])] == ["changed", "same"]
    assert [each.without_pack for each in without_pack(suspects, lambda: None)] == ["untried", "untried"]
    assert without_pack([], lambda: pytest.fail("A healthy pack must not pay for a control.")) == []


@pytest.mark.parametrize(
    ("code", "owner", "ruling"),
    [
        ("pytest-failed", "pack", "warning"),
        ("pytest-not-collected", "pack", "note"),
        ("server-exited", "tool", "broken"),
    ],
)
def test_a_level_that_added_itself_gives_no_error(code, owner, ruling):
    assert ruling_on(Evidence(code, "", "", owner=owner, unasked=True)) == ruling
