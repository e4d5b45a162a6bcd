"""Turns a run on the simulated GPU into evidence, which counts once the same graph is known to pass on the CPU."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from comfy_test.comfyui.workflows import feeders_of
from comfy_test.model.workflow import Json
from comfy_test.runner.diagnosis.exceptions import Cause
from comfy_test.runner.diagnosis.failures import evidence_of
from comfy_test.runner.diagnosis.simulation import USE_A_REAL_GPU, broken_rule
from comfy_test.runner.observations import Failure
from comfy_test.runner.verdict.evidence import Effect, Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.simulated_gpu.records import OnDevice

_ABOUT_DEVICES = re.compile(r"cuda|gpu|device", re.IGNORECASE)
_ABOUT_OUTPUTS = re.compile(r"out|offload|keep|return|stor|intermediate", re.IGNORECASE)
_OUTPUT_HINT = (
    "Return it with `.to(comfy.model_management.intermediate_device())`. Other nodes expect it there, and ComfyUI's "
    "cache keeps it in VRAM."
)


def failure_evidence(
    context: LevelContext, prompt: Json, failure: Failure, how: str, outputs: Sequence[Evidence] = ()
) -> Evidence:
    """Return the evidence for an exception on the simulated GPU.

    Unless the pack is certainly the cause, the evidence says that the graph needs a real GPU. `how` is a phrase for the
    message, such as `in basic.json`. `outputs` is the evidence for the outputs that the run left on the device.
    """
    session, own = context.session, context.runtime.nodes
    rule = broken_rule(failure.error)
    raised = rule[0] if rule else failure.error
    above = {str(failure.node_id), *feeders_of(prompt, str(failure.node_id))}
    nodes = [kind for key in reversed(prompt) if key in above and (kind := prompt[key].get("class_type")) in own]
    node = failure.node if failure.node in own or not nodes else nodes[0]
    lead = f"{node if node == failure.node else f'The output of {node}'} raises on the simulated GPU {how}"
    otherwise: Cause = ("node-raised", "Fix the code that runs only where there is a GPU.")
    found = replace(evidence_of(session, failure.model_copy(update={"error": raised}), lead, otherwise), node=node)
    if not (rule and (found.file or nodes)):
        said = session.shorten_paths(str(raised))[:200]
        need = found.need or (None if found.certain else f"a real GPU, as the simulated one gives {said}")
        return replace(found, need=need, hint=USE_A_REAL_GPU if need else found.hint)
    if not found.file and (left := next((each for each in outputs if each.node in nodes), None)):
        message = f"{left.message} {failure.node} then fails: {raised.message}."
        return replace(left, message=message, detail=found.detail, effect="stopped")
    _, code, hint = rule
    return Evidence(
        code,
        f"{lead}: {raised.message}.",
        hint,
        **session.location(session.innermost(raised.frames) or context.runtime.pack.nodes[str(node)]),
        node=node,
        detail=found.detail,
        cause=(code, found.file or node, found.line),
        owner="pack" if found.file else "unknown",
        effect="stopped",
    )


def output_evidence(context: LevelContext, prompt: Json, records: Sequence[OnDevice], how: str) -> Iterator[Evidence]:
    """Yield the evidence for each of the pack's nodes that returned one of ComfyUI's own types on the device."""
    session, runtime = context.session, context.runtime
    firsts = {each.node: each for each in reversed(records) if each.kind == "output" and each.node in runtime.nodes}
    for node, left in firsts.items():
        yield Evidence(
            "output-on-device",
            f"{node} leaves its {left.output} on the simulated GPU {how}: it is {left.tensor}.",
            _OUTPUT_HINT,
            **(session.location(left) or session.location(runtime.pack.nodes[str(node)])),
            node=node,
            cause=("output-on-device", node),
            effect=_effect_of_output(str(node), prompt.get(left.node_id, {}).get("inputs", {})),
        )


def _effect_of_output(node: str, inputs: Json) -> Effect:
    """Return how serious it is that a node returns its output on the GPU.

    It is harmless if the node's id or an input asks for that. It is tolerated if an input only chose to compute there.
    """
    texts = {name: name if value is True else value for name, value in inputs.items()}
    chosen = [name for name, text in texts.items() if isinstance(text, str) and _ABOUT_DEVICES.search(text)]
    if _ABOUT_DEVICES.search(node) or any(map(_ABOUT_OUTPUTS.search, chosen)):
        return "harmless"
    return "tolerated" if chosen else "broke"


def with_control(found: Evidence, passes_on_cpu: bool) -> Evidence:
    """Return evidence from the simulated GPU with the result of running its graph under `--cpu`."""
    if passes_on_cpu or found.need:
        return replace(found, passes_on_cpu=passes_on_cpu)
    need = f"a real GPU, as it does not pass on the CPU either, and so this is not confirmed: {found.message[:-1]}"
    return replace(found, need=need, hint=USE_A_REAL_GPU)
