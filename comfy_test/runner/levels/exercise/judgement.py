"""Decides what the result of a generated graph says about a node.

A failure is not reported if a made-up input may have caused it, or if the node raised on purpose with a message for its
user.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from comfy_test.model.finding import Finding
from comfy_test.outage import outage_line
from comfy_test.runner.diagnosis.exceptions import cause_of, explained, need_behind
from comfy_test.runner.diagnosis.vram import is_out_of_vram
from comfy_test.runner.levels.exercise.cases import Case
from comfy_test.runner.levels.exercise.definitions import ANY, LITERALS, Input
from comfy_test.runner.levels.exercise.fallback_inputs import names_a_file
from comfy_test.runner.levels.exercise.graph_runner import Result
from comfy_test.runner.levels.exercise.graphs import Graph
from comfy_test.runner.observations import OutputFault, Raised, raised_in
from comfy_test.runner.session import Session
from comfy_test.runner.workflows.outcomes import output_finding

_NO_MEMORY = re.compile(r"can't allocate memory|Unable to allocate|not enough memory|bad_alloc|Insufficient memory")
_MACHINE_ERROR = re.compile(
    r"\$?DISPLAY|X (server|connection)|XOpenDisplay|XError|libxcb|camera|offline mode|OFFLINE|huggingface\.co",
    re.IGNORECASE,
)
_FILE_ERRORS = (
    "FileNotFoundError",
    "IsADirectoryError",
    "NotADirectoryError",
    "PermissionError",
    "UnidentifiedImageError",
)
_EXTERNAL_ERRORS = (
    "CalledProcessError",
    "TimeoutExpired",
    "URLError",
    "ConnectionError",
    "gaierror",
    "LocalEntryNotFoundError",
    "Interrupted",
)
_A_GPU = re.compile(r"cuda|gpu|mps|xpu|nvidia|nvenc|triton|tensorrt|rtx", re.IGNORECASE)
_NO_SUCH_MEMBER = re.compile(r"'(ModelPatcher|CLIP|VAE)' object has no attribute")
_WRONG_CALL = re.compile(
    r"got an unexpected keyword argument|got multiple values|required (positional|keyword)|takes .* positional"
)
_CERTAIN_CAUSES = (
    "core-import-moved",
    "case-mismatch",
    "folder-name-assumed",
    "submodule-missing",
    "missing-system-lib",
    "undeclared-python-dep",
    "import-failed",
)
_RAISED_HINT = "Handle that input, narrow the definition, or raise an error that tells the user what to change."
_FEWEST_WORDS = 2


@dataclass(frozen=True)
class Verdict:
    """The findings from one run of a node, or the reason why the node could not run."""

    findings: tuple[Finding, ...] = ()
    obstacle: str | None = None
    """Why the node did not run, if the reason is not a finding."""


def judge(session: Session, case: Case, graph: Graph, result: Result) -> Verdict:
    """Return the findings from one run of a case, or the reason why that run says nothing about the node."""
    faults = tuple(_broken_contracts(session, case, graph, result))
    if result.ending == "passed":
        return Verdict(faults, None if result.reached else "was blocked by the node that feeds it")
    if result.ending == "refused":
        return _refused(session, case, graph, result)
    if not result.reached and result.at not in (None, graph.target):
        feeder = graph.prompt.get(result.at or "", {}).get("class_type")
        return Verdict(obstacle=f"needs {feeder} to run first")
    if result.raised and result.ending == "raised":
        # An exception that a bad output causes is not a second fault.
        own = Verdict() if faults else _raised(session, case, graph, result.raised, later=result.at != graph.target)
        return Verdict((*faults, *own.findings), own.obstacle)
    return _stopped(session, case, graph, result)


def _broken_contracts(session: Session, case: Case, graph: Graph, result: Result) -> Iterator[Finding]:
    for fault in result.faults:
        # Random weights can give NaN. If an input accepts any type, a bad output may come from the value that it was
        # given.
        excused = fault.code == "nan-output" and graph.has_tiny_models
        excused |= fault.code not in ("return-mismatch", "mutated-input") and any(map(_takes_anything, _linked(case)))
        # A script may change an output's type with a link or a choice, as from a picture to a latent.
        excused |= case.sort in ("present", "choice") and fault.value_type == "dict" and _has_scripts(session)
        if fault.node_id == graph.target and not excused:
            # Packs pass masks among their own nodes in that form, and ComfyUI previews and saves it.
            serious = fault.serious and not _is_grey_batch(fault)
            found = output_finding(session, fault.model_copy(update={"serious": serious}), [case.node.name])
            yield found.model_copy(update={"message": f"{found.message.removesuffix('.')}, {case.change}."})


def _is_grey_batch(fault: OutputFault) -> bool:
    """Return whether an IMAGE output has the shape [batch, height, width]."""
    shape = fault.shape or ()
    return fault.declared == "IMAGE" and len(shape) == 3 and shape[0] < 10 <= min(shape[1:])


def _refused(session: Session, case: Case, graph: Graph, result: Result) -> Verdict:
    assert result.answer is not None
    for error in result.answer.node_errors.get(graph.target, {}).get("errors", ()):
        if str(error.get("type")).startswith("exception_during"):
            raised = raised_in({"exception_message": error.get("details"), **error.get("extra_info", {})})
            if session.innermost(raised.frames):
                return _raised(session, case, graph, raised)
        return Verdict(obstacle=f"is refused by ComfyUI: {session.shorten_paths(str(error.get('details')))[:200]}")
    return Verdict(obstacle=f"is refused by ComfyUI: {session.shorten_paths(str(result.answer))[:200]}")


def _raised(session: Session, case: Case, graph: Graph, raised: Raised, later: bool = False) -> Verdict:
    """Judge an exception. `later` means that it came from code that used the node's output, not from the node."""
    said, cause = session.shorten_paths(str(raised))[:200], (cause_of(session, raised) or ("", ""))[0]
    if need := need_behind(session, raised):
        return Verdict(obstacle=f"needs {need}")
    if is_deliberate(raised, session.job.places.comfyui):
        return Verdict(obstacle=f"refuses: {said}")
    if raised.type == "MemoryError" or _NO_MEMORY.search(raised.message) or is_out_of_vram(raised):
        return Verdict(obstacle="needs more memory")
    if cause == "cuda-assumed" and _A_GPU.search(" ".join(map(str, [case.node.name, *case.values.values()]))):
        return Verdict(obstacle="needs a GPU")
    certain = cause in _CERTAIN_CAUSES or _is_certain(session, raised, later)
    if not certain and (guess := "a real model" if later else _guess(session, case, graph, raised)):
        return Verdict(obstacle=f"needs {guess}: {said}")
    if not certain and _is_machine_error(raised):
        return Verdict(obstacle=f"needs what the lane lacks: {said}")
    subject = f"The output of {case.node.name}" if later else case.node.name
    lead = f"{subject} raises {case.change}"
    found = explained(session, raised, lead, ("node-raised", _RAISED_HINT), running=True, node=case.node.name)
    return Verdict((found.model_copy(update={"severity": "warning"}),))


def _stopped(session: Session, case: Case, graph: Graph, result: Result) -> Verdict:
    name = case.node.name
    if result.raised:
        hint = "Raise an ordinary exception. This one ends the thread that runs workflows, until ComfyUI restarts."
        lead = f"{name} ends ComfyUI's worker {case.change}"
        found = explained(session, result.raised, lead, ("node-raised", hint), node=name)
        return Verdict((found.model_copy(update={"severity": "warning"}),))
    assert result.end is not None
    if result.ending == "hung" and (
        result.sent_messages or case.sort in ("high", "choice", "present") or graph.has_tiny_models
    ):
        return Verdict(obstacle="takes too long, or waits for its user")
    if result.end.code == "out-of-memory" and case.sort != "start":
        return Verdict(obstacle="needs more memory")
    # Only a crash is certain: a slow node is not a broken one, and some nodes are meant to end ComfyUI.
    severity = "error" if result.end.code == "native-crash" and case.sort != "high" else "warning"
    message = f"{result.end.message} That was {case.change}."
    hint = result.end.hint
    if result.ending == "hung":
        hint += " If the node only needs more time, raise `node_seconds` under [test.exercise]."
    return Verdict((result.end.model_copy(update={"severity": severity, "message": message, "hint": hint}),))


def _is_certain(session: Session, raised: Raised, later: bool) -> bool:
    """Return whether the exception is of a kind that no input could have caused."""
    if raised.type == "NameError":
        return bool(raised.frames and session.in_pack(raised.frames[-1].file))
    if raised.type == "TypeError" and _WRONG_CALL.search(raised.message):
        # A patch may be meant for another model's call, so an error in a later node does not count if the model made
        # the call.
        return not later or not any("/comfy/model_base.py" in frame.file for frame in raised.frames[-2:])
    return bool(_NO_SUCH_MEMBER.search(raised.message))


def _is_machine_error(raised: Raised) -> bool:
    signs = outage_line(raised.message) or _MACHINE_ERROR.search(raised.message)
    return bool(signs) or raised.type in (*_FILE_ERRORS, *_EXTERNAL_ERRORS)


def _guess(session: Session, case: Case, graph: Graph, raised: Raised) -> str | None:
    """Describe a made-up input that may have caused the exception, or return None if there is none.

    After the node has run once, only an input that the variation brings in counts.
    """
    in_the_pack = bool(raised.frames and session.in_pack(raised.frames[-1].file))
    if graph.has_tiny_models and not (case.sort == "data" or (in_the_pack and raised.type == "ZeroDivisionError")):
        return "a real model"
    if (
        case.node.hidden & {"EXTRA_PNGINFO", "PROMPT"}
        and case.sort != "way"
        and raised.type in ("KeyError", "IndexError")
    ):
        return "a workflow from the frontend"
    if not case.node.inputs and case.sort == "start" and _has_scripts(session) and not _is_machine_error(raised):
        return "the inputs that its script adds"
    fresh = case.sort in ("start", "choice", "present")  # A choice may use an input that was unused before.
    for one in case.node.inputs if fresh else ():
        given = one.name in case.links and (case.sort != "present" or one.name == case.varied)
        blank = one.kind == "STRING" and case.values.get(one.name) == "" and case.sort != "present"
        if blank or (given and _is_made_up(one)) or (names_a_file(one) and case.sort == "start"):
            return f"a real value for `{one.name}`"
    return None


def _has_scripts(session: Session) -> bool:
    return any(path.endswith(".js") for path in session.source.files)


def _linked(case: Case) -> list[Input]:
    return [case.node.input(name) for name in case.links]


def _takes_anything(one: Input) -> bool:
    return ANY in one.kinds


def _is_made_up(one: Input) -> bool:
    """Return whether a linked value is a guess. A linked number or text is often a list or JSON in real use."""
    return _takes_anything(one) or one.kind in LITERALS


def is_deliberate(raised: Raised, comfyui: str) -> bool:
    """Return whether a `raise` or `assert` in the pack or in ComfyUI raised with a message for the user.

    An exception from a library does not count, because its message is meant for programmers.
    """
    message, last = raised.message.strip(), next(reversed(raised.frames), None)
    # Some languages put no spaces between words, so only an ASCII message must have several.
    if (
        last is None
        or not Path(last.file).is_relative_to(comfyui)
        or (len(message.split()) < _FEWEST_WORDS and message.isascii())
    ):
        return False
    for statement in _raisers(last.file):
        if statement.lineno <= last.line <= (statement.end_lineno or 0):
            if isinstance(statement, ast.Assert):
                return raised.type == "AssertionError"
            # The code that creates the exception may itself have failed.
            slipped = raised.type in ("NameError", "AttributeError", "TypeError")
            return not slipped or (
                isinstance(statement.exc, ast.Call) and ast.unparse(statement.exc.func) == raised.type
            )
    return False


@cache
def _raisers(file: str) -> list[ast.Raise | ast.Assert]:
    try:
        return [
            each for each in ast.walk(ast.parse(Path(file).read_bytes())) if isinstance(each, ast.Raise | ast.Assert)
        ]
    except (OSError, SyntaxError, ValueError):
        return []
