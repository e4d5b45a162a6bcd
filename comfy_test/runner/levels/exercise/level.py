"""The level `exercise`, which runs each of the pack's nodes in generated graphs and tests it in the frontend."""

from __future__ import annotations

from comfy_test.model.event import Exercised, NodeTrials
from comfy_test.model.finding import counted, finding, listed
from comfy_test.runner.levels.exercise.evidence import causes_of, confirmed, keep_passing
from comfy_test.runner.levels.exercise.graph_runner import GraphRunner
from comfy_test.runner.levels.exercise.graphs import SINK
from comfy_test.runner.levels.exercise.in_the_browser import handle_each
from comfy_test.runner.levels.exercise.isolation import isolated
from comfy_test.runner.levels.exercise.samples import Samples
from comfy_test.runner.levels.exercise.schedule import Scheduler
from comfy_test.runner.session import Session, Skipped
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    """Run each node with its defaults and with varied inputs, test it in the frontend, and report the faults."""
    session, runtime, job = context.session, context.runtime, context.session.job
    if not (nodes := [node for node in runtime.nodes if node not in job.config.exercise.skip]):
        raise Skipped("the config skips every node" if runtime.nodes else "the pack has no node")
    if SINK not in runtime.definitions:
        raise Skipped(f"this ComfyUI is older than its node {SINK}, which the graphs need")
    samples = Samples(job.places.comfyui)
    with isolated(session, runtime) as still_open, GraphRunner(session, runtime) as graph_runner:
        _require_no_network(session, still_open)
        with samples.in_place(runtime.sidecar, [runtime.definitions[node]["input"] for node in nodes]):
            if not (server := runtime.boot()).wait_for_boot():
                raise Skipped("without the network and the secrets, ComfyUI does not start")
            scheduler = Scheduler(session, graph_runner, server.api.get_object_info(), nodes, samples)
            session.events.step(f"Running {counted(len(nodes), 'node')} as they are added")
            scheduler.start_each()
            session.events.step("Varying their inputs")
            scheduler.vary_each(runtime.pack.nodes)
            _conclude(context, scheduler)
        if runtime.scripts.urls:  # If the pack has no script, only ComfyUI's own code would be tested.
            session.events.step("Handling each node in the frontend")
            for found in handle_each(session, runtime, nodes):
                session.report(found)
            runtime.close_page()
    _report_trials(session, scheduler, nodes)


def _require_no_network(session: Session, still_open: str | None) -> None:
    if still_open and not session.job.exercise.by_name:
        raise Skipped(f"nodes may call paid services, and {still_open}. Name the level in --levels to run it anyway")
    if still_open:
        message = f"The nodes ran with the network, as {still_open}."
        session.report(finding("note", "network-not-cut", message, "The nodes had none of the run's secrets."))


def _conclude(context: LevelContext, scheduler: Scheduler) -> None:
    session = context.session
    faulty = {each.found.node for each in scheduler.suspected_faults if each.case.sort == "start"}
    keep_passing(session, scheduler, faulty, session.job.exercise.for_a_suite)
    if causes := causes_of(session, scheduler.suspected_faults):
        session.events.step(f"Confirming {counted(len(causes), 'fault')} on a fresh ComfyUI")
        context.runtime.stop()
    for group in causes:
        session.report_all(confirmed(session, scheduler, group))


def _report_trials(session: Session, scheduler: Scheduler, nodes: list[str]) -> None:
    trials = [
        NodeTrials(node=node, runs=tried.runs, untried=len(tried.waiting) + tried.unsupplied, obstacle=tried.obstacle)
        if (tried := scheduler.tried.get(node))
        else NodeTrials(node=node, obstacle="is not registered without the network or the secrets")
        for node in nodes
    ]
    session.events.emit(Exercised(nodes=tuple(trials)))
    if idle := [each for each in trials if each.obstacle]:
        message = f"{len(idle)} of {counted(len(trials), 'node')} could not be run: "
        message += f"{listed((f'{each.node} {each.obstacle}'.partition(': ')[0] for each in idle), 3)}."
        detail = "\n".join(f"{each.node} {each.obstacle}" for each in idle)
        session.report(finding("note", "node-not-exercised", message, "Add a workflow for each.", detail=detail))
    if untried := sum(each.untried for each in trials):
        message = f"The level did not try {counted(untried, 'variation')}."
        hint = "These came after a hang or a crash, lacked an input, or did not fit in `seconds` under [test.exercise]."
        session.report(finding("note", "node-not-exercised", message, hint))
    if len(idle) == len(trials):
        raise Skipped("no node could be run")
