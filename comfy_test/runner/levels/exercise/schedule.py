"""Schedules the runs of a pack's nodes within the time budget: first each with its defaults, then its variations.

It also checks that a node which reads a file runs again when the file changes.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from comfy_test.model.workflow import Json
from comfy_test.runner.diagnosis.leftovers import leftover_evidence
from comfy_test.runner.levels.exercise.cases import Case
from comfy_test.runner.levels.exercise.definitions import definition_of
from comfy_test.runner.levels.exercise.fallback_inputs import (
    at_the_usual_size,
    fallback_cases,
    in_other_families,
    names_a_file,
)
from comfy_test.runner.levels.exercise.graph_runner import GraphRunner, Result
from comfy_test.runner.levels.exercise.graphs import Graph
from comfy_test.runner.levels.exercise.input_sources import InputSources
from comfy_test.runner.levels.exercise.judgement import Verdict, judge, unconfirmed
from comfy_test.runner.levels.exercise.samples import REWRITABLE, STEM, Samples
from comfy_test.runner.levels.exercise.variations import (
    variations_in_branch,
    variations_of,
    variations_of_new_data,
    with_plain_words,
    with_small_sizes,
)
from comfy_test.runner.observations import Place
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.verdict.policy import ruling_on

MOST_TRIES = 2
"""The number of a cause's cases that are tried again on a fresh server."""
_MOST_STARTS = 30
_SLOW_SECONDS = 0.2
_LARGEST_MODEL = 256 * 2**20
_FALLBACK_TIME_DIVISOR = 6
"""No more fallback inputs are tried after `node_seconds` divided by this number."""
_TIMEOUT_FACTOR = 20
"""A variation may take this many times as long as the node's first run, and at least a sixth of `node_seconds`."""
_UPPER_END_SECONDS = 1.5
"""The lowest time limit for a case at the upper end of a range, which often just means more work."""


@dataclass
class NodeProgress:
    """How far the testing of one node has got."""

    base: Case | None = None
    """The case in which the node ran to its end. The variations start from it."""
    hung: Case | None = None
    """The first case, if the node was still waiting at its end. One that computes for ever has its own finding."""
    seconds: float = 0
    cpu_seconds: float = 0
    is_slow: bool = False
    """Whether the node takes so long at its default sizes that its variations get small ones."""
    needs_its_sides: bool = False
    """Whether the node's variations must keep its default `width` and `height`, because smaller ones made it fail."""
    talks_to_scripts: bool = False
    """Whether the node sent the frontend a message, or a result that ComfyUI's own previews don't show."""
    obstacle: str | None = "was not reached in the time budget"
    is_reached: bool = False
    """Whether the node's turn came within the time budget."""
    runs: int = 0
    waiting: deque[Case] = field(default_factory=deque)
    data_changes: set[str] = field(default_factory=set)
    """The changes of data that are planned for the node, such as `on a batch of 2`."""
    unsupplied: int = 0
    """How many options of the node's dynamic combos have an input that nothing here can supply."""


@dataclass(frozen=True)
class SuspectedFault:
    """Evidence that is not yet confirmed, with the case that produced it."""

    found: Evidence
    case: Case
    lacks_control: bool = False
    """Whether the fault has yet to show at the usual sizes and with all steps."""


class Scheduler:
    """Runs the cases of a pack's nodes within the time budget, and collects the suspected faults."""

    def __init__(
        self,
        session: Session,
        graph_runner: GraphRunner,
        info: Json,
        nodes: Sequence[str],
        samples: Samples,
        sent: Mapping[str, Json] | None = None,
    ) -> None:
        """Set up for these nodes. `info` is /object_info, and `sent` has each node's values in the frontend."""
        self._session, self._graph_runner, self._samples = session, graph_runner, samples
        self._config = session.job.config.exercise
        small = {each.path.partition("/")[2] for each in session.job.models if _is_small(Path(each.file))}
        self._definitions = {
            name: definition_of(name, each, (sent or {}).get(name), small if name in nodes else ())
            for name, each in info.items()
        }
        self.input_sources = InputSources(self._definitions)
        self.tried = {name: NodeProgress() for name in nodes if name in info}
        self.suspected_faults: list[SuspectedFault] = []
        self.runs: list[tuple[Case, Result]] = []
        """Every case that was attempted, with its result."""
        self._deadline = time.monotonic() + self._config.seconds

    def start_each(self) -> None:
        """Try to get each node to run once. This goes in rounds, as one node may make what another needs."""
        waiting = list(self.tried)
        while ready := [name for name in waiting if not self.input_sources.lacking(self._definitions[name])]:
            waiting = [name for name in waiting if name not in ready]
            for name in ready:
                if self.seconds_left > 0:
                    self._start(name)
        for name in waiting:
            self.tried[name].is_reached = True
            self.tried[name].obstacle = f"needs {self.input_sources.lacking(self._definitions[name])}"

    def vary_each(self, places: Mapping[str, Place], hidden: Mapping[str, Collection[str]]) -> None:
        """Run the variations of each node that has run. A text in a `hidden` widget is a script's, and stays.

        Each node gets an equal share of the remaining time. What the quick nodes leave is shared out again.
        """
        for name, tried in self.tried.items():
            if tried.base and self.seconds_left > 0:
                cases, own = variations_of(tried.base, self.input_sources, self._session.job.seed), hidden.get(name, ())
                tried.waiting = deque(case for case in cases if not (case.sort == "text" and case.varied in own))
                tried.data_changes = {case.change for case in cases if case.sort == "data"}
                tried.unsupplied = self._unsupplied_branches(tried.base, "")
                self._check_staleness(tried.base, places[name], own)
        # The nodes take turns on one family, because ComfyUI keeps only the last graph's models.
        others = [(each, case) for each in self.tried.values() if each.base for case in in_other_families(each.base)]
        others.sort(key=lambda pair: (pair[1].data_shape.family, not self.input_sources.graph(pair[1]).offer))
        for tried, case in others:
            if self.seconds_left > 0:
                self._vary(tried, replace(case, sort="family"))
            else:
                tried.waiting.append(case)
        while self.seconds_left > 0 and (busy := [each for each in self.tried.values() if each.waiting]):
            for number, tried in enumerate(busy):
                until = time.monotonic() + self.seconds_left / (len(busy) - number)
                while tried.waiting and time.monotonic() < until:
                    self._vary(tried, tried.waiting.popleft())

    def attempt(self, case: Case, afresh: bool = False, full_time: bool = False) -> tuple[Result, Verdict]:
        """Run one case, and return its result and its verdict.

        With `afresh`, clear ComfyUI's cache first. With `full_time`, a variation gets the time limit of a first run.
        """
        if afresh or case.way == "api":  # The cache can't tell that graph from the one that the frontend sends.
            self._graph_runner.forget()
        graph = self.input_sources.graph(case)
        result = self._run(case, graph, full_time)
        if case.way == "twice" and result.ending == "passed":
            # An input that the node doesn't have never reaches it, but keeps ComfyUI from using its cache.
            again = graph.prompt[graph.target] | {"inputs": graph.prompt[graph.target]["inputs"] | {"": 2}}
            result = self._run(case, replace(graph, prompt=graph.prompt | {graph.target: again}), full_time)
        for left in result.left:
            self.suspected_faults += (SuspectedFault(found, case) for found in leftover_evidence(self._session, left))
        # The node has changed a value in ComfyUI's cache.
        if any(fault.code == "mutated-input" for fault in result.faults):
            self._graph_runner.forget()
        self.runs.append((case, result))
        return result, judge(self._session, case, graph, result)

    def other_modes(self, case: Case) -> Iterator[Case]:
        """Yield cases in which the node works in another way: with optional links, a batch, or other choices."""
        yield from filter(None, [self.tried[case.node.name].base])
        yield from fallback_cases(case, self.input_sources, ())

    def graph_to_keep(self, base: Case, with_pictures: bool) -> Graph:
        """Return the graph to save for a node that passed, with image previews if they are wanted and work.

        Previews suit a saved workflow better, but a preview fails on an output that is None.
        """
        graph = self.input_sources.graph(base, pictures=True)
        plain = self.input_sources.graph(base)
        return graph if with_pictures and graph != plain and self._run(base, graph).ending == "passed" else plain

    @property
    def seconds_left(self) -> float:
        """What is left of the time budget."""
        return self._deadline - time.monotonic()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the time of the block out of the budget."""
        left = self.seconds_left
        yield
        self._deadline = time.monotonic() + left

    def prompts_for_scripts(self) -> dict[str, Json]:
        """Return a graph that has passed for each node that sends results to scripts and needs no model."""
        bases = {name: tried.base for name, tried in self.tried.items() if tried.base and tried.talks_to_scripts}
        graphs = {name: self.input_sources.graph(base) for name, base in bases.items()}
        return {name: graph.prompt for name, graph in graphs.items() if not graph.offer}

    def _start(self, name: str) -> None:
        tried, first = self.tried[name], self.input_sources.first_case(self._definitions[name])
        assert first is not None
        tried.is_reached = True
        if not (first.node.outputs or first.node.is_output):
            tried.obstacle = "has no output, so ComfyUI never runs it"
            return
        until = min(self._deadline, time.monotonic() + self._config.node_seconds / _FALLBACK_TIME_DIVISOR)
        case, result, verdict = self._first_run(first)
        if result.ending == "raised" and self.input_sources.graph(first).offer:
            self._graph_runner.forget()  # An earlier node may have changed the cached models.
            case, result, verdict = self._first_run(first)
        tried.obstacle = verdict.obstacle
        if result.ending == "raised" and result.reached and result.at != self.input_sources.graph(case).target:
            # The node itself has run. Its output may work only with another model.
            self._suspect(verdict, case)
            case, result, verdict = self._first_run(replace(case, consumes_outputs=False))
        first_verdict, failing = verdict, case
        others = fallback_cases(
            replace(first, refuses_sd15=verdict.is_refusal), self.input_sources, self._samples.paths
        )
        for other in islice(others, _MOST_STARTS):
            is_other_family = other.data_shape.family != first.data_shape.family
            # A slow machine must not decide whether a node gets the family that it is made for.
            is_late = time.monotonic() > (self._deadline if is_other_family else until)
            if result.has_run or result.ending in ("hung", "crashed") or is_late:
                break
            case, result, verdict = self._first_run(
                other if is_other_family else replace(other, change="on generated inputs")
            )
            if is_other_family and not result.has_run and any(found.certain for found in verdict.evidence):
                self._suspect(verdict, case)
                tried.obstacle = None
        changed = [name for name, value in case.values.items() if value != failing.values.get(name)]
        if result.has_run and changed and all(failing.values.get(name) == 0 for name in changed):
            failing = replace(failing, asks_for_nothing=True, varied=changed[0])  # Only a default of 0 was in the way.
            first_verdict = self.attempt(failing)[1]
        tried.hung = case if result.ending == "hung" and result.started and result.is_idle else None
        if result.has_run:
            tried.base, tried.seconds, tried.cpu_seconds, tried.obstacle = (
                case,
                result.seconds,
                result.cpu_seconds,
                None,
            )
            shown = result.shown.get(self.input_sources.graph(case).target) or {}
            tried.talks_to_scripts = result.sent_messages or bool(shown.keys() - {"images", "animated", "audio"})
            self._suspect(verdict, case)
            self._learn(with_small_sizes(case) if tried.is_slow else case, result)
            tried.is_slow |= result.seconds > _SLOW_SECONDS
        # If the node only needed more images or another link, its variations will show what it does without them.
        if not result.has_run or (case.data_shape == failing.data_shape and case.links.keys() == failing.links.keys()):
            self._suspect(first_verdict, failing)
        if first_verdict.evidence:
            tried.obstacle = None

    def _first_run(self, case: Case) -> tuple[Case, Result, Verdict]:
        """Run a case that may become its node's base.

        A model can take minutes for the sizes that are a node's defaults, so a run with small ones is enough to pass.
        """
        if (small := with_small_sizes(case)) != case and self.input_sources.graph(case).offer:
            result, verdict = self.attempt(small)
            if result.has_run and not verdict.evidence:
                self.tried[case.node.name].is_slow = True
                return case, result, verdict
        return self._at_any_size(case)

    def _vary(self, tried: NodeProgress, case: Case) -> None:
        # Few steps and small sides are quick, but a failure with them alone is no fault.
        quick = with_small_sizes(case) if tried.is_slow and not tried.needs_its_sides else case
        ran, result, verdict = self._at_any_size(replace(quick, has_few_steps=True))
        if (verdict.evidence and result.lost_steps) or (quick != case and (verdict.evidence or not result.has_run)):
            self._graph_runner.forget()
            ran, result, judged = self._at_any_size(replace(case, has_few_steps=False))
            tried.needs_its_sides |= quick != case and result.has_run and not judged.evidence
            verdict = _without_control(verdict) if result.ending == "hung" and not judged.evidence else judged
        case = replace(ran, values=case.values)
        if verdict.evidence and case.sort == "text":
            at_stake = _without_control(verdict).evidence
            plain, judged = self.attempt(with_plain_words(case), full_time=bool(at_stake))
            if plain.ending == "hung":
                self._suspect(Verdict(tuple(unconfirmed(found, case) for found in at_stake)), case)
            if not plain.has_run or any(each.effect == "handled" for each in judged.evidence):
                return
        self._suspect(verdict, replace(case, has_few_steps=False))
        if result.has_run and case.sort == "choice" and case.varied in case.node.chosen:
            tried.waiting += variations_in_branch(case, self.input_sources, self._session.job.seed)
            tried.unsupplied += self._unsupplied_branches(case, f"{case.varied}.")
        if result.has_run and case.sort == "present" and not case.links[str(case.varied)].is_guess:
            for other in variations_of_new_data(case, tried.data_changes):
                tried.data_changes.add(other.change)
                tried.waiting.append(replace(other, change=f"{case.change}, {other.change}"))
        if (result.ending in ("hung", "crashed") and case.sort != "family") or result.queued_more:
            kept = (other for other in tried.waiting if case.sort == "high" != other.sort)
            tried.waiting = deque(kept)

    def _unsupplied_branches(self, case: Case, prefix: str) -> int:
        combos = (one for one in case.node.inputs if one.name.startswith(prefix))
        return sum(
            not self.input_sources.in_branch(case, one.name, option) for one in combos for option in one.branches
        )

    def _at_any_size(self, case: Case) -> tuple[Case, Result, Verdict]:
        """Run a case, and if it fails, run it again with larger images.

        Small images are quick, but a failure that happens only with them is not a fault.
        """
        result, verdict = self.attempt(case)
        if case.sort != "start":  # The controls are slow, and a node may show one fault in each of its variations.
            verdict = replace(verdict, evidence=tuple(each for each in verdict.evidence if not self._is_known(each)))
        mutations = tuple(each for each in verdict.evidence if not _needs_control(each))
        failed = verdict.evidence != mutations or (case.sort == "start" and result.ending == "raised")
        if failed and result.ending in ("passed", "raised") and (larger := at_the_usual_size(case)):
            again, judged = self.attempt(larger)
            if again.ending == "hung":  # The time limit was meant for small images, so this control proves nothing.
                if case.sort == "start" and not result.has_run:
                    return case, result, Verdict(mutations, "needs more time for larger images")
                return case, result, _without_control(verdict)
            if _codes(judged) != _codes(verdict) or again.has_run != result.has_run:
                self._suspect(Verdict(mutations), case)
                return larger, again, judged
        return case, result, verdict

    def _is_known(self, found: Evidence) -> bool:
        """Return whether the node has shown this fault, with the same severity, in enough cases to confirm it."""
        alike = (
            each.found for each in self.suspected_faults if each.found.cause == found.cause and not each.lacks_control
        )
        same = [each for each in alike if (each.node, ruling_on(each)) == (found.node, ruling_on(found))]
        return found.cause is not None and len(same) >= MOST_TRIES

    def _run(self, case: Case, graph: Graph, full_time: bool = False) -> Result:
        tried, most = self.tried[case.node.name], self._config.node_seconds
        tried.runs += 1
        least = _UPPER_END_SECONDS if case.sort == "high" else most / 6
        full_time |= case.sort in ("start", "family")
        seconds = most if full_time else min(most, max(least, _TIMEOUT_FACTOR * tried.seconds))
        extra = None if case.way == "api" else graph.frontend_extra_data()
        return self._graph_runner.run(graph, seconds, extra, limit_memory=case.sort == "high")

    def _learn(self, case: Case, result: Result) -> None:
        sinks = self.input_sources.graph(case).sinks[: len(case.node.outputs)]
        texts = [result.shown.get(sink, {}).get("text") for sink in sinks]
        self.input_sources.learn(case, [slot for slot, text in enumerate(texts) if text and text != ["None"]])

    def _check_staleness(self, base: Case, place: Place, hidden: Collection[str]) -> None:
        for case in (case for case in readings_of(base, self._samples) if case.varied not in hidden):
            if found := stale(self._session, case, place, self._samples, lambda c, fresh: self.attempt(c, fresh)[0]):
                self.suspected_faults.append(SuspectedFault(found, case))
                return

    def _suspect(self, verdict: Verdict, case: Case) -> None:
        for found in verdict.evidence:
            self.suspected_faults.append(SuspectedFault(found, case, verdict.lacks_control and _needs_control(found)))


def _needs_control(found: Evidence) -> bool:
    """Return whether small sizes or few steps may be to blame. An input changed in place is a fault with any."""
    return found.code != "mutated-input"


def _without_control(verdict: Verdict) -> Verdict:
    """Keep the errors and warnings of a verdict whose control ran out of time, for a longer one to settle."""
    kept = (each for each in verdict.evidence if ruling_on(each) != "note" and each.code != "node-hangs")
    return Verdict(tuple(kept), lacks_control=True)


def _is_small(model: Path) -> bool:
    with suppress(OSError):
        return model.stat().st_size <= _LARGEST_MODEL
    return False


def _codes(verdict: Verdict) -> list[tuple[str, int | None]]:
    return [(found.code, found.line) for found in verdict.evidence]


def readings_of(base: Case, samples: Samples) -> Iterator[Case]:
    """Yield a case for each rewritable sample file that an input of the node can name."""
    for one in base.node.inputs if base.node.outputs else ():
        named = samples.paths if names_a_file(one) else [choice for choice in one.choices if STEM in str(choice)]
        for value in named if one.name in base.values else ():
            if value.endswith(REWRITABLE):
                yield replace(base, values=base.values | {one.name: value}, varied=one.name)


def stale(
    session: Session, case: Case, place: Place, samples: Samples, run: Callable[[Case, bool], Result]
) -> Evidence | None:
    """Return a warning if a node keeps its cached output after the file that it reads has changed.

    `run` runs a case. Its second argument says whether to clear ComfyUI's cache first.
    """
    samples.write()
    if (first := run(case, True)).ending != "passed":
        return None
    samples.write(version=1)
    cached = run(case, False)
    changed = None if cached.started or cached.ending != "passed" else run(case, True)
    samples.write()
    # This is a fault only if the file, and nothing else, decides the output.
    if (
        not changed
        or changed.ending != "passed"
        or changed.shown == first.shown
        or run(case, True).shown != first.shown
    ):
        return None
    message = f"{case.node.name} keeps its old output when the file that `{case.varied}` names has changed."
    hint = "Have the node's IS_CHANGED return a hash of the file's content, or its modification time."
    return Evidence("is-changed-stale", message, hint, node=case.node.name, **session.location(place))
