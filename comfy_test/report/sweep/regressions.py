"""The format of regressions.json, and the same regressions as Markdown and as a list of packs."""

from __future__ import annotations

import re
from typing import Literal

from pydantic import Field

from comfy_test.model.base import Data
from comfy_test.model.finding import counted
from comfy_test.report.visible import shortened, visible

Blame = Literal["comfyui", "image", "dependency", "pack", "other", "unconfirmed", "flaky"]
BLAMES: dict[Blame, tuple[str, str]] = {
    "comfyui": ("Caused by ComfyUI", "The same pack and packages work on the earlier ComfyUI, and fail again on this."),
    "image": (
        "Caused by the new image",
        "The pack works on the earlier image. torch or another package of the image differs.",
    ),
    "dependency": (
        "Caused by a dependency",
        "The pack fails on the earlier ComfyUI too, and a package or a peer has changed.",
    ),
    "pack": (
        "Caused by the pack's own change",
        "The pack fails on the earlier ComfyUI too, and its files have changed.",
    ),
    "other": (
        "Caused by something else",
        "The pack fails on the earlier ComfyUI too, for a cause outside its files and packages.",
    ),
    "unconfirmed": ("Not confirmed", "A second run is missing or has no verdict, so the cause is only an estimate."),
    "flaky": ("Flaky", "A second run with the same inputs did not fail."),
}
"""The heading and the explanation of each blame, in the order in which they are shown."""
_MOST_CHARACTERS = 60_000
"""GitHub refuses the text of an issue that has over 65,536 characters."""


class Regression(Data):
    """One lane that passed and now fails, or that has lost nodes."""

    pack: str
    """The pack's URL, folder or Registry id."""
    name: str
    exact: str
    """The pack at the tested commit or version, as a line of --packs-from."""
    lane: str
    code: str
    """The code of the first error, or `lost-nodes`."""
    message: str
    lost_nodes: tuple[str, ...]
    blame: Blame
    counts: bool
    """Whether the regression makes the exit code 1."""
    likeliest_cause: str | None
    run_id: str
    earlier_run_id: str
    runs: dict[str, str]
    """The folders of the runs `earlier`, `now`, `again-old` and `again-new`, relative to the sweep's folder."""


class Regressions(Data):
    """The comparison of a sweep with an earlier one."""

    schema_version: int = Field(default=1, alias="schema")
    sweep: str
    against: str
    comfyui: str | None
    earlier_comfyui: str | None
    lanes: dict[str, int]
    """The number of lanes for each kind of change."""
    regressions: tuple[Regression, ...]

    @property
    def by_blame(self) -> dict[Blame, list[Regression]]:
        """The regressions of each blame that has any."""
        groups = {blame: [each for each in self.regressions if each.blame == blame] for blame in BLAMES}
        return {blame: members for blame, members in groups.items() if members}

    @property
    def other_lanes(self) -> str:
        """The counts of the lanes that did not regress, as text."""
        words = {"failing_otherwise": "fail for a new cause", "fixed": "pass now", "unchanged": "unchanged"}
        return ", ".join(
            f"{self.lanes.get(key, 0)} {what}" for key, what in (words | {"not_compared": "not compared"}).items()
        )


def as_markdown(found: Regressions) -> str:
    """Return the regressions as the text of an issue.

    Text from a pack is marked as code, so that it can't add formatting or mention a user.
    """
    lines = [f"## {counted(len(found.regressions), 'regression')} since {_code(found.against)}", ""]
    if found.comfyui and found.earlier_comfyui:
        lines += [f"ComfyUI was {_code(found.earlier_comfyui)}, and is {_code(found.comfyui)} in {_code(found.sweep)}."]
    lines += [f"The other lanes: {found.other_lanes}."]
    size, shown = 0, 0
    for blame, members in found.by_blame.items():
        lines += ["", f"### {BLAMES[blame][0]} ({len(members)})", "", BLAMES[blame][1], ""]
        for each in members:
            item = f"- {_code(each.exact)} on {_code(each.lane)}: {_code(each.message)}"
            item += f"\n  - Likeliest cause: {_code(each.likeliest_cause)}" if each.likeliest_cause else ""
            if (size := size + len(item) + 1) < _MOST_CHARACTERS:
                lines.append(item)
                shown += 1
    if rest := len(found.regressions) - shown:
        lines += ["", f"The file `regressions.json` has the other {rest}."]
    return "\n".join(lines) + "\n"


def as_pack_list(found: Regressions) -> str:
    """Return the regressed packs at their tested commits, as a file for --packs-from."""
    lines = [f"# The packs that regressed in {_one_line(found.sweep)}"]
    for blame, members in found.by_blame.items():
        lines += [f"# {BLAMES[blame][0]}", *dict.fromkeys(_one_line(each.exact) for each in members)]
    return "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    return " ".join(visible(text).splitlines())


def _code(text: str) -> str:
    text = shortened(_one_line(text), 400)
    fence = "`" * (max(map(len, re.findall(r"`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text.strip() or ' '}`"
