"""Evidence, which says what a check observed and under which conditions. It never says how serious that is."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from comfy_test.model.codes import Code

Owner = Literal["pack", "other", "tool", "unknown"]
"""Whose code the stack leads to, or made the value. `other` is a peer pack or ComfyUI, and `tool` is comfy-test."""

InputKind = Literal["shipped", "incidental", "generated", "degenerate", "blank"]
"""Where the input came from.

- `shipped`: the pack's own files and workflows, or an action that every user takes.
- `incidental`: a workflow in a picture or outside the folders for examples, which the author does not promise to run.
- `generated`: comfy-test made it, and it is an ordinary input.
- `degenerate`: comfy-test made it, and it is an edge: the end of a range, an empty mask, an optional input left out.
- `blank`: comfy-test made it, and it asks for nothing: a 0, an empty text, an empty range, or no value for a widget.
"""

Effect = Literal["stopped", "broke", "handled", "tolerated", "harmless"]
"""What followed from the fault.

- `stopped`: an exception or a hang ended an import, an install, a route or a prompt.
- `broke`: a value broke its type's contract, or something that other code relies on no longer works.
- `handled`: the pack caught the exception, logged it and went on.
- `tolerated`: most uses work all the same.
- `harmless`: nothing, or only what the author or the user asked for.
"""

Control = Literal["same", "changed", "untried"]
"""What became of a fault when its run was repeated with one change."""

MADE_UP: tuple[InputKind, ...] = ("generated", "degenerate", "blank")


@dataclass(frozen=True)
class Evidence:
    """One suspected fault: the words and the place of its finding, and the facts that the policy judges."""

    code: Code
    message: str
    hint: str
    _: KW_ONLY
    file: str | None = None
    line: int | None = None
    node: str | None = None
    workflow: str | None = None
    detail: str | None = None
    example: str | None = None
    pictures: tuple[str, ...] = ()

    cause: Hashable = None
    """A key that is equal for all evidence of one fault, such as the line that raises. One cause gives one finding."""
    owner: Owner = "pack"
    input: InputKind = "shipped"
    effect: Effect | None = None
    certain: bool = False
    """Whether no input could have caused it, as with a NameError in the pack's code."""
    refusal: bool = False
    """Whether a `raise` or an `assert` with a message for the user ended the run."""
    need: str | None = None
    """What the probe saw the lane refuse, such as a model, a connection or a device. These words follow "needs"."""
    stand_in: str | None = None
    """The real thing in whose place the failing node got a stand-in, a guess or a cap. These words follow "needs"."""
    without_pack: Control | None = None
    """The result of repeating the run without the pack."""
    with_other_input: Control | None = None
    """The result of repeating the run with the made-up part of its input varied."""
    unasked: bool = False
    """Whether the evidence comes from a level that the user did not name. The session sets this."""
    passes_on_cpu: bool = False
    """Whether the fault came on the simulated GPU, and the same graph passes without it."""
    doubtful: bool = False
    """Whether this lane differs from a user's machine in a way that may be the cause, and no control can tell."""
