"""What a prompt's run says about the pack, with the blame on the node that earned it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from comfy_test.comfyui.progress import Progress
from comfy_test.model.finding import Finding, finding, listed
from comfy_test.model.workflow import Json
from comfy_test.runner.diagnosis.exceptions import explained, need_behind
from comfy_test.runner.diagnosis.vram import is_out_of_vram, sizes_of
from comfy_test.runner.gpu.device import Device
from comfy_test.runner.observations import NodeEnded, Observation, OutputFault, Raised, raised_in
from comfy_test.runner.session import Session
from comfy_test.runner.workflows.input_files import is_timed
from comfy_test.runner.workflows.prepare import Prepared

_HINTS = {
    "return-mismatch": "Return a tuple with one value for each of RETURN_TYPES; one value needs its comma: `(x,)`.",
    "nan-output": "Look for a division by zero, or the log or root of a negative number. It will be saved as black.",
    "wrong-shape": "Return the shape that ComfyUI's own nodes do: the next node may be any of them.",
    "wrong-dtype": "Convert it to float32 in the range 0 to 1.",
    "mutated-input": "Clone it first. ComfyUI caches that value, and gives it to other nodes and later runs.",
}
_TOO_SMALL = re.compile(
    r"empty image|tile cannot extend|zero-size array|sizes should be greater than 0|Kernel size can't be greater"
)
_TWO_SIZES = re.compile(
    r"tensor a \((\d+)\) must match the size of tensor b \((\d+)\)|Expected size (\d+) but got size (\d+)"
)
_LARGEST_COUNT = 16


@dataclass(frozen=True)
class PromptOutcome:
    findings: tuple[Finding, ...] = ()
    failure: str | None = None
    """Why the workflow did not reach its end. No config can ignore that."""
    need: str | None = None
    """It stopped for want of something that the lane lacks."""


def judge_run(
    session: Session, prepared: Prepared, progress: Progress, seen: Sequence[Observation], own: Sequence[str]
) -> PromptOutcome:
    faults = [fault for fault in seen if isinstance(fault, OutputFault)]
    findings = [output_finding(session, fault, own) for fault in faults]
    findings += _blocked(progress)
    if (error := progress.error) is None:
        return PromptOutcome(tuple(findings))
    node_id, node = str(error.get("node_id")), str(error.get("node_type"))
    raised = raised_in(error)
    if session.gpu and is_out_of_vram(raised):
        found = _out_of_vram(session, session.gpu, raised, seen, node_id, node)
        return PromptOutcome((*findings, found), failure=found.message)
    if need := need_behind(session, raised) or _real_file(prepared, node_id, raised):
        return PromptOutcome(tuple(findings), need=need)
    # A bad value is its maker's fault, not that of the node that trips over it.
    feeders = _feeders(prepared.prompt, node_id)
    for number, fault in enumerate(faults):
        if fault.node_id in feeders or (fault.node_id == node_id and fault.code == "return-mismatch"):
            then = (
                f" {'ComfyUI' if fault.node_id == node_id else node} then fails: {session.shorten_paths(str(raised))}"
            )
            update = {
                "severity": "error",
                "message": findings[number].message + then,
                "detail": session.shorten_paths(raised.trace),
            }
            findings[number] = findings[number].model_copy(update=update)
            return PromptOutcome(tuple(findings), failure=findings[number].message)
    if need := _real_size(prepared, feeders, raised):
        return PromptOutcome(tuple(findings), need=need)
    hint = "Fix the node, or the workflow's values. The workflow's log has the whole traceback."
    if prepared.stand_ins:
        hint += f" It ran on a stand-in for {listed(prepared.stand_ins)}: if it needs the real file, ship that."
    lead = f"{node} (node {node_id}) raised"
    found = explained(session, raised, lead, ("node-raised", hint), running=True, node=node)
    return PromptOutcome((*findings, found), failure=found.message)


def _out_of_vram(
    session: Session, gpu: Device, raised: Raised, seen: Sequence[Observation], node_id: str, node: str
) -> Finding:
    peak = next(
        (end.torch_peak for end in reversed(seen) if isinstance(end, NodeEnded) and end.node_id == node_id), None
    )
    sizes = sizes_of(raised, gpu.memory, peak, gpu.meter.others if gpu.meter else None)
    message = f"{node} (node {node_id}) ran out of VRAM: {sizes}."
    hint = "Work in smaller batches or tiles, or let ComfyUI load the model; else tell users how much it takes."
    where = session.location(session.innermost(raised.frames))
    return finding(
        "error", "cuda-out-of-memory", message, hint, node=node, detail=session.shorten_paths(raised.trace), **where
    )


def output_finding(session: Session, fault: OutputFault, own: Sequence[str]) -> Finding:
    serious = fault.serious and fault.node in own  # A peer pack's node is its own author's to fix.
    joint = "'s" if fault.declared else ""
    message = f"{fault.node}{joint} {fault.text}."
    where = session.location(fault)
    return finding("error" if serious else "warning", fault.code, message, _HINTS[fault.code], node=fault.node, **where)


def _blocked(progress: Progress) -> Iterator[Finding]:
    for block in progress.blocked:
        message = (
            f"{block.get('node_type')} (node {block.get('node_id')}) did not run. {block.get('exception_message')}"
        )
        hint = "Users see this as an error. An ExecutionBlocker(None) blocks in silence."
        yield finding("warning", "execution-blocked", message, hint, node=str(block.get("node_type")))


def _real_file(prepared: Prepared, node_id: str, raised: Raised) -> str | None:
    """A stand-in's length is a guess, and the node that reads it may rightly refuse it."""
    inputs = prepared.prompt.get(node_id, {}).get("inputs", {}).values()
    clip = next((value for value in inputs if value in prepared.stand_ins and is_timed(value)), None)
    if clip and raised.type in ("Exception", "RuntimeError", "ValueError", "AssertionError"):
        return f"the real {clip}, as the stand-in gives {raised}"
    return None


def _real_size(prepared: Prepared, feeders: Collection[str], raised: Raised) -> str | None:
    """A stand-in's size is a guess too, and the workflow's numbers were chosen for the real file's."""
    values = (value for node in feeders for value in prepared.prompt.get(node, {}).get("inputs", {}).values())
    file = next((value for value in values if value in prepared.stand_ins), None)
    return f"the real {file}, as the stand-in's size gives {raised}" if file and is_about_size(raised.message) else None


def is_about_size(message: str) -> bool:
    """Of two sizes that differ, a small one is a count of channels or of pictures, which any file would have."""
    if sizes := _TWO_SIZES.search(message):
        return all(int(size) > _LARGEST_COUNT for size in sizes.groups() if size)
    return bool(_TOO_SMALL.search(message))


def _feeders(prompt: Json, node_id: str) -> set[str]:
    """The nodes that a node's inputs come from, however indirectly."""
    found: set[str] = set()
    waiting = [node_id]
    while waiting:
        links = prompt.get(waiting.pop(), {}).get("inputs", {}).values()
        new = {str(link[0]) for link in links if isinstance(link, list) and len(link) == 2} - found
        found |= new
        waiting += new
    return found
