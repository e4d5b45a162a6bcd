"""Installs the pack beside each of its neighbours. It comes last, as it takes the environment apart."""

from __future__ import annotations

from comfy_test.model.finding import finding
from comfy_test.runner.levels.neighbours.pairing import NotAloneError, Pairing
from comfy_test.runner.session import Skipped
from comfy_test.runner.targets.pins import Pins
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    session, tried = context.session, 0
    if session.job.watched:
        raise Skipped("--watch keeps the lane, and this level takes it apart")
    session.target.pins = Pins()  # A replay's hold only the pack's own environment.
    try:
        pairing = Pairing(session, context.runtime)
    except NotAloneError as error:
        raise Skipped(f"without the network and the secrets, the pack {error}") from None
    for neighbour in session.job.neighbours:
        try:
            session.report_all(pairing.beside(neighbour))
            tried += 1
        except NotAloneError as error:
            message = f"The pack was not tried beside {neighbour.pack.name}, which even alone {error}"
            session.report(finding("warning", "neighbour-failed", message, "Name a commit of it that works here."))
    if pairing.still_open and not session.job.exercise.by_name:
        message = f"Only workflows were run, not each node, as {pairing.still_open}."
        session.report(finding("note", "network-not-cut", message, "Name `exercise` in --levels to run them anyway."))
    if not tried:
        raise Skipped("no neighbour works alone")
