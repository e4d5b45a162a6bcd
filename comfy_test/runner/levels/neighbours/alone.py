"""Measures a pack's baseline, which is what it has and does alone. Only that can be lost beside another pack."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from comfy_test.analysis.source import PackSource
from comfy_test.model import browser as api
from comfy_test.model.job import JobPack
from comfy_test.model.workflow import Workflow
from comfy_test.runner.levels.exercise.graph_runner import GraphRunner
from comfy_test.runner.levels.exercise.graphs import Graph
from comfy_test.runner.levels.exercise.samples import Samples
from comfy_test.runner.levels.exercise.schedule import Scheduler
from comfy_test.runner.levels.neighbours.snapshot import BootSnapshot
from comfy_test.runner.observations import PackLoaded
from comfy_test.runner.server.kit_client import Route
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Session
from comfy_test.runner.workflows.input_files import InputFiles


@dataclass(frozen=True)
class PassingGraph:
    """A workflow or a generated graph that passed with its pack alone, and the time that it took."""

    label: str
    graph: Graph
    seconds: float
    node: str | None = None


@dataclass(frozen=True)
class PackBaseline:
    """What a pack registers, serves and can run when it is installed without its neighbour."""

    pack: JobPack
    source: PackSource
    loaded: PackLoaded
    routes: tuple[Route, ...]
    packages: dict[str, str]
    working: tuple[PassingGraph, ...]
    changes_the_core: frozenset[str]


def measure_baseline(
    session: Session,
    runtime: Runtime,
    pack: JobPack,
    workflows: Sequence[Workflow],
    snapshot: BootSnapshot,
    with_nodes: bool,
) -> PackBaseline:
    """Measure a pack's baseline on the running server, whose boot `snapshot` describes."""
    loaded, folder = snapshot.packs[pack.folder], session.job.places.custom_nodes / pack.folder
    source = PackSource(Path(session.job.places.packs, pack.name), pack.files)
    routes = [route for route in snapshot.routes if route.file and Path(route.file).is_relative_to(folder)]
    with GraphRunner(session, runtime) as graph_runner:
        working = [*_workflows(session, runtime, graph_runner, source, workflows)]
        working += _nodes(session, runtime, graph_runner, loaded) if with_nodes else ()
    changes = frozenset(change.node for change in snapshot.core_changes)
    return PackBaseline(pack, source, loaded, tuple(routes), session.target.packages(), tuple(working), changes)


def _nodes(session: Session, runtime: Runtime, graph_runner: GraphRunner, loaded: PackLoaded) -> Iterator[PassingGraph]:
    nodes = [node for node in loaded.nodes if node not in session.job.config.exercise.skip]
    scheduler = Scheduler(
        session, graph_runner, runtime.server().api.get_object_info(), nodes, Samples(session.job.places.comfyui)
    )
    scheduler.start_each()
    for node, tried in scheduler.tried.items():
        if tried.base:
            yield PassingGraph(f"the node {node}", scheduler.input_sources.graph(tried.base), tried.seconds, node)


def _workflows(
    session: Session, runtime: Runtime, graph_runner: GraphRunner, source: PackSource, flows: Sequence[Workflow]
) -> Iterator[PassingGraph]:
    flows = [workflow for workflow in flows if not (workflow.problem or workflow.excluded)]
    prompts = {workflow.file: workflow.graph for workflow in flows if workflow.shape == "api"}
    if to_convert := [workflow for workflow in flows if workflow.shape == "editor"]:
        with suppress(PageFaultError):
            runtime.sidecar.ask("/open", api.Open(url=runtime.server().api.base_url), api.Opened)
            for workflow in to_convert:
                loaded = runtime.sidecar.ask("/load", api.Load(workflow=workflow, seed=session.job.seed), api.Loaded)
                prompts[workflow.file] = loaded.prompt
        runtime.close_page()
    files = InputFiles(session, runtime.sidecar, source)
    for file, prompt in prompts.items():
        inputs = (each.get("inputs", {}) for each in prompt.values() if isinstance(each, dict))
        for value in [value for given in inputs for value in given.values() if isinstance(value, str)]:
            files.supply(value, file)
        graph = Graph(prompt, "")
        result = (
            graph_runner.run(graph, session.job.config.exercise.node_seconds, graph.frontend_extra_data())
            if prompt
            else None
        )
        if result and result.ending == "passed":
            yield PassingGraph(f"the workflow {file}", graph, result.seconds)
