"""Runs each of the pack's nodes in graphs made from its definition, and handles it in the frontend."""

from __future__ import annotations

from comfy_test.model.event import Exercised, NodeTrials
from comfy_test.model.finding import counted, finding, listed
from comfy_test.runner.exercise.course import Course
from comfy_test.runner.exercise.evidence import causes_of, confirmed, keep_passing
from comfy_test.runner.exercise.graphs import SINK
from comfy_test.runner.exercise.in_the_browser import handle_each
from comfy_test.runner.exercise.rig import Rig
from comfy_test.runner.exercise.samples import Samples
from comfy_test.runner.exercise.stage import staged
from comfy_test.runner.levels import Bench
from comfy_test.runner.session import Session, Skipped


def run(bench: Bench) -> None:
    session, live, job = bench.session, bench.live, bench.session.job
    if not (nodes := [node for node in live.nodes if node not in job.config.exercise.skip]):
        raise Skipped("the config skips every node" if live.nodes else "the pack has no node")
    if SINK not in live.definitions:
        raise Skipped(f"this ComfyUI is older than its node {SINK}, which the graphs need")
    samples = Samples(job.places.comfyui)
    with staged(session, live) as still_open, Rig(session, live) as rig:
        _require_the_cut(session, still_open)
        with samples.in_place(live.sidecar, [live.definitions[node]["input"] for node in nodes]):
            if not (server := live.boot()).wait_for_boot():
                raise Skipped("without the network and the secrets, ComfyUI does not start")
            course = Course(session, rig, server.api.get_object_info(), nodes, samples)
            session.events.step(f"Running {counted(len(nodes), 'node')} as they are added")
            course.start_each()
            session.events.step("Varying their inputs")
            course.vary_each(live.pack.nodes)
            _conclude(bench, course)
        if live.scripts.urls:  # Without one of the pack's scripts, the frontend is all ComfyUI's.
            session.events.step("Handling each node in the frontend")
            for found in handle_each(session, live, nodes):
                session.report(found)
            live.close_page()
    _tell(session, course, nodes)


def _require_the_cut(session: Session, still_open: str | None) -> None:
    if still_open and not session.job.exercise.by_name:
        raise Skipped(f"nodes may call paid services, and {still_open}. Name the level in --levels to run it anyway")
    if still_open:
        message = f"The nodes ran with the network, as {still_open}."
        session.report(finding("note", "network-not-cut", message, "They had none of the run's secrets."))


def _conclude(bench: Bench, course: Course) -> None:
    session = bench.session
    faulty = {each.found.node for each in course.suspicions if each.case.sort == "start"}
    keep_passing(session, course, faulty, session.job.exercise.for_a_suite)
    if causes := causes_of(session, course.suspicions):
        session.events.step(f"Confirming {counted(len(causes), 'fault')} on a fresh ComfyUI")
        bench.live.stop()
    for group in causes:
        session.report_all(confirmed(session, course, group))


def _tell(session: Session, course: Course, nodes: list[str]) -> None:
    trials = [
        NodeTrials(node=node, runs=tried.runs, untried=len(tried.waiting) + tried.unfed, obstacle=tried.obstacle)
        if (tried := course.tried.get(node))
        else NodeTrials(node=node, obstacle="is not registered without the network or the secrets")
        for node in nodes
    ]
    session.events.emit(Exercised(nodes=tuple(trials)))
    if idle := [each for each in trials if each.obstacle]:
        message = f"{len(idle)} of {counted(len(trials), 'node')} could not be run: "
        message += f"{listed((f'{each.node} {each.obstacle}'.partition(': ')[0] for each in idle), 3)}."
        detail = "\n".join(f"{each.node} {each.obstacle}" for each in idle)
        session.report(finding("note", "node-not-exercised", message, "Ship a workflow for each.", detail=detail))
    if untried := sum(each.untried for each in trials):
        message = f"{counted(untried, 'variation')} were not tried."
        hint = "They follow a hang or a crash, lack an input, or did not fit in `seconds` under [test.exercise]."
        session.report(finding("note", "node-not-exercised", message, hint))
    if len(idle) == len(trials):
        raise Skipped("no node could be run")
