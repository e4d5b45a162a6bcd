"""Whether a node that reads a file runs again when the file changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from comfy_test.model.finding import Finding, finding
from comfy_test.runner.exercise.cases import Case
from comfy_test.runner.exercise.rig import Result
from comfy_test.runner.exercise.samples import REWRITABLE, STEM, Samples
from comfy_test.runner.exercise.starts import names_a_file
from comfy_test.runner.observations import Place
from comfy_test.runner.session import Session


def readings_of(base: Case, samples: Samples) -> Iterator[Case]:
    """The node, pointed at each file that can be rewritten."""
    for one in base.node.inputs if base.node.outputs else ():
        named = samples.paths if names_a_file(one) else [choice for choice in one.choices if STEM in str(choice)]
        for value in named if one.name in base.values else ():
            if value.endswith(REWRITABLE):
                yield replace(base, values=base.values | {one.name: value}, varied=one.name)


def stale(
    session: Session, case: Case, place: Place, samples: Samples, run: Callable[[Case, bool], Result]
) -> Finding | None:
    """`run` takes whether to empty ComfyUI's cache first."""
    samples.write()
    if (first := run(case, True)).ending != "passed":
        return None
    samples.write(version=1)
    cached = run(case, False)
    changed = None if cached.started or cached.ending != "passed" else run(case, True)
    samples.write()
    # Only if the file, and nothing else, decides the output.
    if (
        not changed
        or changed.ending != "passed"
        or changed.shown == first.shown
        or run(case, True).shown != first.shown
    ):
        return None
    message = f"{case.node.name} keeps its old output when the file that `{case.varied}` names has changed."
    hint = "Give it an IS_CHANGED that returns a hash of the file's content, or its time of change."
    return finding("warning", "is-changed-stale", message, hint, node=case.node.name, **session.where(place))
