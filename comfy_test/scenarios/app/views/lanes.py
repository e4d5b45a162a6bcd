"""The views that list the lane runs in the logs folder and serve their reports."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flask import Blueprint, abort, redirect, url_for
from flask.typing import ResponseReturnValue

from comfy_test.errors import TestError
from comfy_test.model.result import TestResult
from comfy_test.model.stored import read_stored
from comfy_test.scenarios.app.guard import file_in, has_ticket, send_inert, send_report
from comfy_test.scenarios.app.rendering import paged, render
from comfy_test.scenarios.app.workspace import workspace

routes = Blueprint("lanes", __name__)

_EVENTS, _PAGE, _SWEEP = "events.jsonl", "index.html", "sweep.jsonl"


@dataclass(frozen=True)
class Lane:
    """One row of the list of lane runs."""

    path: str
    """The lane's folder, relative to the logs folder."""
    results: TestResult | None
    has_report: bool
    problem: str = ""


@routes.get("/lanes")
def index() -> str:
    """Show the lane runs and the sweeps, newest first."""
    logs = workspace().logs
    page = paged(_newest_first(list(logs.glob(f"*/*/*/{_EVENTS}"))))
    sweeps = [each.name for each in _newest_first(list(logs.glob(f"*/{_SWEEP}"))) if (each / _PAGE).is_file()]
    return render(
        "lanes.html", page=page, lanes=[_lane(logs, folder) for folder in page.rows], sweeps=sweeps, logs=logs
    )


@routes.get("/report/<path:path>")
def report(path: str) -> ResponseReturnValue:
    """Redirect to a report's file, at a URL that contains the current ticket."""
    return redirect(url_for(".file", ticket=workspace().ticket, path=path))


@routes.get("/reports/<ticket>/<path:path>")
def file(ticket: str, path: str) -> ResponseReturnValue:
    """Serve a report in a sandbox, or another file of a lane so that it can't run scripts."""
    if not has_ticket():  # The URL may be a bookmark from before the app was restarted.
        return report(path)
    logs = workspace().logs
    found = file_in(logs, path)
    folder = found.parent
    if found.name == _PAGE and any(any(folder.glob(name)) for name in (_EVENTS, _SWEEP, f"*/{_EVENTS}")):
        response = send_report(found)
    elif any((parent / _EVENTS).is_file() for parent in found.parents if parent.is_relative_to(logs)):
        response = send_inert(found)
    else:
        abort(404, "That file belongs to no lane.")
    response.headers["Cross-Origin-Resource-Policy"] = "cross-origin"
    return response


def _newest_first(files: list[Path]) -> list[Path]:
    """Return the folders of these files, sorted so that the most recently changed file comes first."""
    dated = []
    for each in files:
        with suppress(OSError):
            dated.append((each.stat().st_mtime, each.parent))
    return [folder for _, folder in sorted(dated, reverse=True)]


def _lane(logs: Path, folder: Path) -> Lane:
    path, has_report = folder.relative_to(logs).as_posix(), (folder / _PAGE).is_file()
    try:
        return Lane(path, read_stored(TestResult, (folder / "results.json").read_bytes(), "results.json"), has_report)
    except FileNotFoundError:
        return Lane(path, None, has_report, "No results: the run is still in progress, or was killed.")
    except (TestError, OSError) as error:
        return Lane(path, None, has_report, str(error))
