"""What a pack has and does on its own. Only that can be lost beside another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from comfy_test.analysis.source import PackSource
from comfy_test.model import browser as api
from comfy_test.model.job import JobPack
from comfy_test.model.workflow import Workflow
from comfy_test.runner.exercise.course import Course
from comfy_test.runner.exercise.graphs import Graph
from comfy_test.runner.exercise.rig import Rig
from comfy_test.runner.exercise.samples import Samples
from comfy_test.runner.input_files import InputFiles
from comfy_test.runner.live import Live
from comfy_test.runner.neighbours.sight import Route, Sight
from comfy_test.runner.observations import PackLoaded
from comfy_test.runner.session import Session
from comfy_test.runner.sidecar_client import PageFaultError


@dataclass(frozen=True)
class Working:
    label: str
    graph: Graph
    seconds: float
    node: str | None = None


@dataclass(frozen=True)
class Alone:
    pack: JobPack
    source: PackSource
    loaded: PackLoaded
    routes: tuple[Route, ...]
    packages: dict[str, str]
    working: tuple[Working, ...]
    changes_the_core: frozenset[str]


def on_its_own(
    session: Session, live: Live, pack: JobPack, workflows: Sequence[Workflow], sight: Sight, with_nodes: bool
) -> Alone:
    """On the server that `sight` is of."""
    loaded, folder = sight.packs[pack.folder], session.job.places.custom_nodes / pack.folder
    source = PackSource(Path(session.job.places.packs, pack.name), pack.files)
    routes = [route for route in sight.routes if route.file and Path(route.file).is_relative_to(folder)]
    with Rig(session, live) as rig:
        working = [*_workflows(session, live, rig, source, workflows)]
        working += _nodes(session, live, rig, loaded) if with_nodes else ()
    changes = frozenset(change.node for change in sight.core_changes)
    return Alone(pack, source, loaded, tuple(routes), session.target.packages(), tuple(working), changes)


def _nodes(session: Session, live: Live, rig: Rig, loaded: PackLoaded) -> Iterator[Working]:
    nodes = [node for node in loaded.nodes if node not in session.job.config.exercise.skip]
    course = Course(session, rig, live.server().api.get_object_info(), nodes, Samples(session.job.places.comfyui))
    course.start_each()
    for node, tried in course.tried.items():
        if tried.base:
            yield Working(f"the node {node}", course.feeds.graph(tried.base), tried.seconds, node)


def _workflows(
    session: Session, live: Live, rig: Rig, source: PackSource, flows: Sequence[Workflow]
) -> Iterator[Working]:
    flows = [workflow for workflow in flows if not (workflow.problem or workflow.excluded)]
    prompts = {workflow.file: workflow.graph for workflow in flows if workflow.shape == "api"}
    if to_convert := [workflow for workflow in flows if workflow.shape == "editor"]:
        with suppress(PageFaultError):
            live.sidecar.ask("/open", api.Open(url=live.server().api.base_url), api.Opened)
            for workflow in to_convert:
                loaded = live.sidecar.ask("/load", api.Load(workflow=workflow, seed=session.job.seed), api.Loaded)
                prompts[workflow.file] = loaded.prompt
        live.close_page()
    files = InputFiles(session, live.sidecar, source)
    for file, prompt in prompts.items():
        inputs = (each.get("inputs", {}) for each in prompt.values() if isinstance(each, dict))
        for value in [value for given in inputs for value in given.values() if isinstance(value, str)]:
            files.supply(value, file)
        graph = Graph(prompt, "")
        result = (
            rig.run(graph, session.job.config.exercise.node_seconds, graph.as_the_frontend_adds()) if prompt else None
        )
        if result and result.ending == "passed":
            yield Working(f"the workflow {file}", graph, result.seconds)
