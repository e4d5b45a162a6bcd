"""The level `neighbours`, which installs the pack beside other packs. It runs last, as it changes the environment."""

from __future__ import annotations

from comfy_test.runner.levels.neighbours.pairing import BaselineError, Pairing
from comfy_test.runner.session import Skipped
from comfy_test.runner.targets.pins import Pins
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    """Test the pack beside each neighbour, and report what works with each pack alone but fails with both."""
    session, tried = context.session, 0
    if session.job.watched:
        raise Skipped("--watch keeps the lane, and this level reinstalls its packages")
    session.target.pins = Pins()  # A replay's pins apply only to the pack's own environment.
    try:
        pairing = Pairing(session, context.runtime)
    except BaselineError as error:
        raise Skipped(f"without the network and the secrets, the pack {error}") from None
    for neighbour in session.job.neighbours:
        try:
            session.report_all(pairing.beside(neighbour))
            tried += 1
        except BaselineError as error:
            message = f"The pack was not tried beside {neighbour.pack.name}, which even alone {error}"
            session.report(Evidence("neighbour-failed", message, "Name a working commit of that pack."))
    if pairing.still_open and not session.job.exercise.by_name:
        message = f"Only workflows were run, not each node, as {pairing.still_open}."
        session.report(Evidence("network-not-cut", message, "Name `exercise` in --levels to run them anyway."))
    if not tried:
        raise Skipped("no neighbour works alone")
