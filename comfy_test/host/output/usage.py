"""The memory and CPU that a workflow used, computed from the samples and node events of one attempt."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import fmean

from comfy_test.model import event as ev
from comfy_test.model.result import NodeVram, Resources, Usage

Measure = ev.Sampled | ev.NodeStarted | ev.NodeEnded


def resources_of(events: Sequence[Measure]) -> Resources | None:
    """Return a workflow's peak and average use of RAM, CPU and VRAM, or None if there is no sample."""
    if not (samples := [event for event in events if isinstance(event, ev.Sampled)]):
        return None
    vram, nodes = [sample.vram_gb for sample in samples if sample.vram_gb is not None], node_vram(events)
    return Resources(
        ram=_usage([sample.ram_gb for sample in samples], 3),
        cpu=_usage([sample.cpu_cores for sample in samples], 2),
        total_ram_gb=samples[0].total_ram_gb,
        samples=len(samples),
        vram=_usage(vram, 3) if vram else None,
        torch_vram_peak=_highest(node.torch_vram_gb for node in nodes),
        node_vram=nodes or None,
    )


def node_vram(events: Iterable[ev.Event]) -> tuple[NodeVram, ...]:
    """Return each node's VRAM use, in the order in which they ended. A node that ran several times has its peak."""
    kinds: dict[str, str] = {}
    nodes: dict[str, NodeVram] = {}
    for event in events:
        if isinstance(event, ev.NodeStarted):
            kinds[event.node_id] = event.node
        elif isinstance(event, ev.NodeEnded) and (event.vram_gb, event.torch_vram_gb) != (None, None):
            so_far = nodes.get(event.node_id, event)
            nodes[event.node_id] = NodeVram(
                node_id=event.node_id,
                node=kinds.get(event.node_id, ""),
                vram_gb=_highest([so_far.vram_gb, event.vram_gb]),
                torch_vram_gb=_highest([so_far.torch_vram_gb, event.torch_vram_gb]),
            )
    return tuple(nodes.values())


def _usage(values: Sequence[float], digits: int) -> Usage:
    return Usage(peak=max(values), avg=round(fmean(values), digits))


def _highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)
