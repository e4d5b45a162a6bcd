"""The small summary that a sweep keeps of each lane's results, so that thousands of them fit in memory."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from comfy_test.model.finding import Finding
from comfy_test.model.result import TestResult

Status = Literal["failed", "broken", "interrupted", "not run", "passed"]
STATUSES: tuple[Status, ...] = ("failed", "broken", "interrupted", "not run", "passed")
IDLE_PASS = "passed, but no node ran"

_LONGEST = 300
_EXCEPTION = re.compile(r"\b[A-Z]\w*(?:Error|Exception): .*")
_PARTICULARS = re.compile(r"\w+://\S+|(?<![\w.])/[^\s'\")]+|\b[0-9a-f]{12,}\b|\b\d+(\.\d+)?\b(?! ?\w*\.\d)")


@dataclass(frozen=True, slots=True)
class Cause:
    """The cause of a failure, without the pack's details. Packs with equal causes very likely need the same fix."""

    code: str
    gist: str = ""


@dataclass(frozen=True, slots=True)
class Cell:
    """The result of one pack on one lane."""

    status: Status
    address: tuple[str, ...] = ()
    """The path of the lane's folder, in parts."""
    causes: tuple[tuple[Cause, str], ...] = ()
    """Each cause of failure, with this pack's own message."""
    nodes: str = ""
    seconds: float = 0
    pack_commit: str | None = None
    comfyui: str | None = None
    registered: tuple[str, ...] | None = None
    """The ids of the pack's nodes, or None if the run did not get as far as registering them."""
    no_node_ran: bool = False
    """Whether the lane passed without running a node, although the pack may have some."""
    run_id: str = ""
    carried: bool = False
    """Whether this result is from before the sweep that holds it, because that sweep's own says nothing."""

    @property
    def has_verdict(self) -> bool:
        """Whether the lane says anything about its pack."""
        return self.status in ("passed", "failed")

    @property
    def label(self) -> str:
        """The status as it is shown."""
        return IDLE_PASS if self.no_node_ran else self.status


@dataclass(frozen=True, slots=True)
class Row:
    """The results of one pack, by lane."""

    key: str
    """The pack's URL or folder."""
    cells: dict[str, Cell]

    @property
    def name(self) -> str:
        """The pack's short name, which is the last part of its URL or folder."""
        return re.split(r"[/\\:]", self.key)[-1] or self.key

    @property
    def status(self) -> Status:
        """The worst status of the pack's lanes."""
        return min((cell.status for cell in self.cells.values()), key=STATUSES.index)


@dataclass(frozen=True)
class SweepResults:
    """The results of a sweep so far, with a row for each pack."""

    name: str
    timestamp: str
    rows: tuple[Row, ...]
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences about a limit that affects every lane."""
    stopped: str | None = None
    """The reason why the sweep gave up, if it did."""

    @property
    def counts(self) -> dict[Status, int]:
        """The number of lanes that have each status, with the worst status first."""
        counts = Counter(cell.status for row in self.rows for cell in row.cells.values())
        return {status: counts[status] for status in STATUSES if counts[status]}

    @property
    def labels(self) -> dict[str, int]:
        """The same as `counts`, with the passes in which no node ran counted apart."""
        counts = Counter(cell.label for row in self.rows for cell in row.cells.values())
        return {label: counts[label] for label in (*STATUSES[:-1], IDLE_PASS, "passed") if counts[label]}

    @property
    def comfyui(self) -> list[str]:
        """The ComfyUI versions that the lanes used, with the most common first."""
        seen = Counter(cell.comfyui for row in self.rows for cell in row.cells.values())
        return [version for version, _ in seen.most_common() if version]


def cell_of(results: TestResult, address: tuple[str, ...] = ()) -> Cell:
    """Summarize a lane's results for the sweep's table."""
    causes: dict[Cause, str] = {}
    if results.verdict == "failed":
        errors = [found for found in results.findings if found.severity == "error"]
        unexplained = [] if errors else [flow for flow in results.workflows if flow.status == "fail"]
        strict = [] if errors or unexplained else [found for found in results.findings if found.severity == "warning"]
        for found in (*errors, *strict):
            causes.setdefault(_cause_of(found), found.message[:_LONGEST])
        for flow in unexplained:
            causes.setdefault(Cause("workflow-failed"), f"{flow.name}: {flow.error}"[:_LONGEST])
    elif results.verdict == "broken" and not results.interrupted:
        reason = results.reason or ""
        causes[Cause("broken", _gist(reason.partition(". ")[0]))] = reason[:_LONGEST]
    day = results.provenance.comfyui_date
    return Cell(
        status="interrupted" if results.interrupted else results.verdict,
        address=address,
        causes=tuple(causes.items()),
        nodes=", ".join(results.basis) or results.caveat or "",
        no_node_ran=bool(results.caveat),
        registered=results.nodes.registered if "registration" in results.provenance.levels else None,
        run_id=results.run_id,
        seconds=results.duration_seconds,
        pack_commit=results.commit_hash,
        comfyui=" ".join(filter(None, [(results.comfyui_commit or "")[:8], day and f"of {day}"])) or None,
    )


def _cause_of(found: Finding) -> Cause:
    """Return a finding's code with the exception that it quotes. The rest of its message is specific to the pack."""
    raised = _EXCEPTION.search(found.message)
    return Cause(found.code, _gist(raised[0]) if raised else "")


def _gist(text: str) -> str:
    return _PARTICULARS.sub("…", text[:_LONGEST]).rstrip(".")
