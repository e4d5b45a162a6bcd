"""Decides what the run of a prompt says about the pack, and which node is to blame for a failure."""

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
    "nan-output": "Look for a division by zero, or the log or root of a negative number. NaN is saved as black.",
    "wrong-shape": "Return the shape that ComfyUI's own nodes do: the next node may be any of them.",
    "wrong-dtype": "Convert the output to float32 in the range 0 to 1.",
    "mutated-input": "Clone the input before you change it. ComfyUI caches it for other nodes and later runs.",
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
    """The findings from running a prompt, and the reason why it stopped early if it did."""

    findings: tuple[Finding, ...] = ()
    failure: str | None = None
    """Why the workflow did not reach its end. No config can ignore this."""
    need: str | None = None
    """What the lane lacks, if the workflow stopped for that reason."""


def judge_run(
    session: Session, prepared: Prepared, progress: Progress, seen: Sequence[Observation], own: Sequence[str]
) -> PromptOutcome:
    """Return the outcome of a prompt from its progress and the probe's observations. `own` are the pack's nodes."""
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
    # A bad value is the fault of the node that made it, not of the node that fails on it.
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
    hint = "Work in smaller batches or tiles, or let ComfyUI load the model. Otherwise document the VRAM that it needs."
    where = session.location(session.innermost(raised.frames))
    return finding(
        "error", "cuda-out-of-memory", message, hint, node=node, detail=session.shorten_paths(raised.trace), **where
    )


def output_finding(session: Session, fault: OutputFault, own: Sequence[str]) -> Finding:
    """Return the finding for a bad output. It is an error only if it is serious and the node is the pack's."""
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
        hint = "Users see this as an error. An ExecutionBlocker(None) blocks without a message."
        yield finding("warning", "execution-blocked", message, hint, node=str(block.get("node_type")))


def _real_file(prepared: Prepared, node_id: str, raised: Raised) -> str | None:
    """Name the real file as a need if a node refused a stand-in video or audio file, whose length is a guess."""
    inputs = prepared.prompt.get(node_id, {}).get("inputs", {}).values()
    clip = next((value for value in inputs if value in prepared.stand_ins and is_timed(value)), None)
    if clip and raised.type in ("Exception", "RuntimeError", "ValueError", "AssertionError"):
        return f"the real {clip}, as the stand-in gives {raised}"
    return None


def _real_size(prepared: Prepared, feeders: Collection[str], raised: Raised) -> str | None:
    """Name the real file as a need if a stand-in's size caused the error. The workflow's numbers suit the real one."""
    values = (value for node in feeders for value in prepared.prompt.get(node, {}).get("inputs", {}).values())
    file = next((value for value in values if value in prepared.stand_ins), None)
    return f"the real {file}, as the stand-in's size gives {raised}" if file and is_about_size(raised.message) else None


def is_about_size(message: str) -> bool:
    """Return whether an exception's message blames the width or the height of an image.

    If two sizes differ and one is small, it counts channels or images, and would be the same with any file.
    """
    if sizes := _TWO_SIZES.search(message):
        return all(int(size) > _LARGEST_COUNT for size in sizes.groups() if size)
    return bool(_TOO_SMALL.search(message))


def _feeders(prompt: Json, node_id: str) -> set[str]:
    """Return the ids of the nodes that a node's inputs come from, directly or indirectly."""
    found: set[str] = set()
    waiting = [node_id]
    while waiting:
        links = prompt.get(waiting.pop(), {}).get("inputs", {}).values()
        new = {str(link[0]) for link in links if isinstance(link, list) and len(link) == 2} - found
        found |= new
        waiting += new
    return found
