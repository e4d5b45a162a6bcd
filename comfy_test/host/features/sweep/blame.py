"""The code that says what caused each regression, from its second runs on the earlier and on the new images.

Both second runs have the new sweep's pack and packages, so they differ only in their images.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from comfy_test.host.features.diff.compare import compare
from comfy_test.host.features.diff.lines import change_text
from comfy_test.host.features.diff.model import Cause
from comfy_test.host.features.diff.run import Run, read_run
from comfy_test.host.features.replay.stored import StoredRun
from comfy_test.host.features.sweep.baseline import ON_THE_NEW, ON_THE_OLD, read_regressions
from comfy_test.host.features.sweep.ledger import Ledger
from comfy_test.host.features.sweep.status import address_of, exact_name_in, lock_in
from comfy_test.model.finding import listed
from comfy_test.report.sweep.cells import Cell, SweepResults, cell_of
from comfy_test.report.sweep.changes import Changes, SweepLane, by_cause, is_regression
from comfy_test.report.sweep.regressions import Blame, Regression, Regressions

_NOT_COMFYUI: dict[str, Blame] = {
    **dict.fromkeys(("package", "peer"), "dependency"),
    **dict.fromkeys(("pack", "file", "graph", "node"), "pack"),
}
"""The blame for each kind of cause, if the pack also fails on the earlier images."""


@dataclass(frozen=True)
class _Runs:
    """The four runs of one regression. Each is None if it is absent or has no verdict."""

    then: Run | None
    now: Run | None
    on_the_old: Run | None
    on_the_new: Run | None


def regressions_in(ledger: Ledger, now: SweepResults, earlier: SweepResults, changes: Changes) -> Regressions:
    """Return a sweep's regressions, each with its blame and its likeliest cause."""
    stored = read_regressions(ledger.folder)
    known = {(each.earlier_run_id, each.run_id): each for each in stored.regressions} if stored else {}
    again, found = (Ledger(ledger.folder / ON_THE_OLD), Ledger(ledger.folder / ON_THE_NEW)), []
    # Lanes with the same cause stand together, and the most common cause comes first.
    grouped = {id(place): place for _, _, members in by_cause(changes.regressions) for place, _ in members}
    for place in (grouped | {id(place): place for place in changes.regressions}).values():
        assert place.was is not None
        regression = _regression(ledger, place, place.was, again)
        # Without the earlier run, the cause can't be found again.
        if not place.was.address and (same := known.get((place.was.run_id, place.cell.run_id))):
            regression = regression.model_copy(update=same.model_dump(include={"blame", "counts", "likeliest_cause"}))
        found.append(regression)
    return Regressions(
        sweep=now.name,
        against=earlier.name,
        comfyui=next(iter(now.comfyui), None),
        earlier_comfyui=next(iter(earlier.comfyui), None),
        lanes=changes.counts,
        regressions=tuple(found),
    )


def _regression(ledger: Ledger, place: SweepLane, was: Cell, again: tuple[Ledger, Ledger]) -> Regression:
    cell, key, here = place.cell, place.row.key, ledger.folder
    old, new = (each.lanes_of(key).get(place.lane) for each in again)
    then, now = (here.joinpath(*each.address) if each.address else None for each in (was, cell))
    runs = _Runs(*map(_run_in, (then, now, old, new)))
    blame, cause = _blame(was, runs)
    # A repeated sweep asks only what the new images break.
    excused = ("flaky", "pack", "dependency", "other") if ledger.asked[-1].settings.get("--from") else ("flaky",)
    fails = was.status == "passed" and cell.causes
    return Regression(
        pack=key,
        name=place.row.name,
        exact=exact_name_in(ledger, key, cell.pack_commit),
        lane=place.lane,
        code=cell.causes[0][0].code if fails else "lost-nodes",
        message=cell.causes[0][1] if fails else f"The pack no longer registers {listed(place.lost_nodes)}.",
        lost_nodes=tuple(place.lost_nodes),
        blame=blame,
        counts=blame not in excused,
        likeliest_cause=cause and f"{' '.join(change_text(cause).split())}. {cause.reason}",
        run_id=cell.run_id,
        earlier_run_id=was.run_id,
        runs={
            name: "/".join(address_of(folder, here))
            for name, folder in (("earlier", then), ("now", now), (ON_THE_OLD, old), (ON_THE_NEW, new))
            if folder and (folder / "results.json").is_file()
        },
    )


def _blame(was: Cell, runs: _Runs) -> tuple[Blame, Cause | None]:
    old, new = runs.on_the_old, runs.on_the_new
    if new and not _is_worse(was, new):
        return "flaky", None
    if not (old and new) or (runs.then and _comfyui_of(old) != _comfyui_of(runs.then)):
        return "unconfirmed", _likeliest(runs.then, runs.now)
    if _is_worse(was, old):
        cause = _likeliest(runs.then, old)
        return _NOT_COMFYUI.get(cause.kind, "other") if cause else "other", cause
    if (cause := _likeliest(old, new)) is None:
        return "flaky", None
    same_torch = old.lock.image_packages.get("torch") == new.lock.image_packages.get("torch")
    by_comfyui = _comfyui_of(old) != _comfyui_of(new) and (cause.kind != "package" if cause.evidence else same_torch)
    return "comfyui" if by_comfyui else "image", cause


def _is_worse(was: Cell, run: Run) -> bool:
    assert run.results is not None
    return is_regression(was, cell_of(run.results))


def _likeliest(good: Run | None, bad: Run | None) -> Cause | None:
    """Return the likeliest cause that `diff` finds between two runs. The node that they ran on is no cause."""
    causes = compare(good, bad).causes if good and bad else ()
    return next((cause for cause in causes if cause.evidence or cause.kind != "hardware"), None)


def _comfyui_of(run: Run) -> str | None:
    comfyui = run.lock.comfyui
    return (comfyui.commit or comfyui.content_hash) if comfyui else None


def _run_in(folder: Path | None) -> Run | None:
    if not (folder and (lock := lock_in(folder))):
        return None
    run = read_run(StoredRun(folder.name, lock, folder))
    return run if run.results and cell_of(run.results).has_verdict else None
