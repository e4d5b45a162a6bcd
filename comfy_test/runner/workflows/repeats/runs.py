"""Runs a workflow several times without the cache, and compares the runs."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

from comfy_test.model.options import LARGEST_SEED
from comfy_test.runner.observations import NodeTraced
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.outcomes import PromptOutcome
from comfy_test.runner.workflows.outputs import picture_hashes
from comfy_test.runner.workflows.prompt import PromptRun
from comfy_test.runner.workflows.repeats.determinism import Trace, judge_variation
from comfy_test.runner.workflows.repeats.leaks import Reading, judge_growth
from comfy_test.runner.workflows.resources import kept_memory
from comfy_test.runner.workflows.submit import Submitter


def seed_of_run(seed: int, number: int) -> int:
    """Return a different seed for each run.

    With one seed, a node that draws from a global generator would seem to be deterministic.
    """
    return (seed + (number - 1) * 2_654_435_761) % (LARGEST_SEED + 1)


class Repeats:
    """The repeated runs of one workflow, with the digests and the memory reading of each."""

    def __init__(self, context: LevelContext, times: int) -> None:
        self._context, self._session, self._times = context, context.session, times
        self._server = context.runtime.server()
        self._traces: list[Trace] = []
        self._readings: list[Reading] = []
        self.runs = 1
        """The number of runs that have started."""

    def after(self, first: PromptRun, submitter: Submitter, outcome: PromptOutcome) -> PromptOutcome:
        """Repeat the run `first`, whose outcome is `outcome`, and return the outcome of all runs together."""
        run = first
        while self._record_run(run) and self.runs < self._times:
            self.runs += 1
            self._session.events.step(f"Running {run.workflow.name} again: {self.runs} of {self._times}")
            submitter.again()
            self._server.seed(seed_of_run(self._session.job.seed, self.runs))
            run = PromptRun(self._context, run.workflow, time.monotonic(), on_clock=False)
            later = run.follow(submitter)
            known = {(each.code, each.node, each.effect) for each in outcome.evidence}
            new = (each for each in later.evidence if (each.code, each.node, each.effect) not in known)
            outcome = outcome.plus([*map(self._with_run_number, new)])
            if later.stop:  # The first run passed, so neither the lane nor a stand-in is at fault.
                stop = replace(later.stop, need=None, stand_in=None, input="shipped")
                return replace(outcome, stop=self._with_run_number(stop))
        return outcome.plus(self._judged())

    def _with_run_number(self, found: Evidence) -> Evidence:
        return replace(found, message=f"In run {self.runs} of {self._times}: {found.message}")

    def _record_run(self, run: PromptRun) -> bool:
        """Record a run's digests and memory. Return False if ComfyUI did not clear its cache for the next run."""
        pictures = picture_hashes(self._session, run.shown)
        traced = (seen for seen in run.observations if isinstance(seen, NodeTraced))
        self._traces.append(
            {n.node_id: n.model_copy(update={"outputs": n.outputs + pictures.get(n.node_id, "")}) for n in traced}
        )
        self._server.forget(run.prompt_id)  # ComfyUI's history grows by design.
        if not self._server.clear_cache(self._server.observations.mark()):
            return False
        grown = self._server.settle()
        self._readings.append(Reading(kept_memory(self._server.child), grown))
        self._session.events.log(f"After run {self.runs}, the server keeps {self._readings[-1].size / 2**20:.1f} MiB")
        return True

    def _judged(self) -> Iterator[Evidence]:
        own = self._context.runtime.nodes
        ran = dict.fromkeys(node.node for trace in self._traces for node in trace.values() if node.node in own)
        yield from judge_variation(self._traces, own, self._session.location)
        yield from judge_growth(self._readings, ran, self._session.in_pack)
        if len(self._readings) < self._times:
            message = f"ComfyUI did not clear its cache after run {self.runs} of {self._times}, so that was the last."
            yield Evidence("repeat-inconclusive", message, "server.log may say why.", doubtful=True)
        elif not self._traces[0]:
            message = "This ComfyUI does not let its nodes' outputs be seen, so the runs are not compared."
            yield Evidence("repeat-inconclusive", message, "Use a newer ComfyUI.")
