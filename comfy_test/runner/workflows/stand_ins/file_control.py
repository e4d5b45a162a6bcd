"""The control for a workflow that failed on a stand-in file: it runs again with stand-ins of other sizes."""

from __future__ import annotations

from dataclasses import replace

from comfy_test.comfyui.workflows import feeders_of
from comfy_test.errors import ServerError, TestTimeoutError, WorkflowError
from comfy_test.model.workflow import Json
from comfy_test.runner.verdict.controls import with_other_inputs
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.prepare import Prepared

_LEAST_LARGE, _LARGEST = 2048, 4096
_MOST_NAMED_SIZES = 2
_LONG_SECONDS = 60
_LEAST_SECONDS, _TIME_FACTOR = 60, 20


def controlled(
    context: LevelContext, prepared: Prepared, stop: Evidence, node_id: str, extra: Json, seconds: float
) -> Evidence:
    """Run a failed workflow again with stand-ins of other sizes, and return `stop` with the result added.

    `stop` is the evidence of the failure at the node `node_id`. `extra` is the prompt's extra data, and `seconds` is
    how long the failed run took.
    """
    nodes = [node_id, *feeders_of(prepared.prompt, node_id)]
    names, files = prepared.stand_ins_of(nodes), context.preparer.input_files
    api = context.runtime.server().api
    limit = min(context.session.job.limits.workflow_seconds, max(_LEAST_SECONDS, _TIME_FACTOR * seconds))

    def recurs(size: tuple[int, int]) -> bool | None:
        context.session.events.step(f"Trying again with a stand-in of {size[0]} by {size[1]} pixels")
        try:
            with files.resized(names, size, _LONG_SECONDS):
                progress = api.execute_workflow(prepared.prompt, limit, extra=extra)
        except (ServerError, TestTimeoutError, WorkflowError):
            return None
        context.runtime.server().take_logged()  # What the pack logs in a control says nothing about the workflow.
        if progress.error and str(progress.error.get("node_id")) == node_id:
            return True
        return False if progress.was_executed(node_id) else None

    sizes = [] if context.session.job.attached else _sizes([prepared.prompt.get(each, {}) for each in nodes])
    return replace(stop, with_other_input=with_other_inputs(sizes, recurs))


def _sizes(nodes: list[Json]) -> list[tuple[int, int]]:
    """Return the sizes that the real file may have: those that the nodes name, and one larger than their numbers."""
    inputs = [
        {k: v for k, v in node.get("inputs", {}).items() if type(v) is int and 0 < v <= _LARGEST} for node in nodes
    ]
    named = dict.fromkeys((each["width"], each["height"]) for each in inputs if {"width", "height"} <= each.keys())
    side = min(_LARGEST, max([_LEAST_LARGE, *(2 * number for each in inputs for number in each.values())]))
    return [*sorted(named, reverse=True)[:_MOST_NAMED_SIZES], (side, side)]
