"""The index.html of a lane's folder, and the one above it that shows a run's lanes side by side."""

from __future__ import annotations

from pathlib import Path

from pydantic import ValidationError

from comfy_test.errors import ConfigError
from comfy_test.host.io.journal import read_journal
from comfy_test.host.output.logs import line_for
from comfy_test.host.output.results import ResultsBuilder, results_of
from comfy_test.model.event import RunStarted
from comfy_test.model.finding import counted
from comfy_test.model.result import TestResult
from comfy_test.report.lane.page import lane_page
from comfy_test.report.lane.page_data import PageData
from comfy_test.report.lane.transcript import within_budget
from comfy_test.report.pages import GENERATOR, run_page

_PAGE = "index.html"
_EVENTS = "events.jsonl"
_SHOWN = ("*", "screenshots/*", "videos/*/*", "outputs/*/*", "exercise/*", "neighbours/*")
_LANES_UNDER = ("*", "*/*", "*/*/*")
"""The patterns that find lanes from a branch's folder, a run's folder and the logs folder."""
_MOST_LOG_BYTES, _BYTES_PER_LINE = 18_000_000, 60
"""The size at which a log is shortened while it is read, so that the host's memory does not grow with it."""


def write_lane_report(lane_folder: Path) -> None:
    """Render a lane's index.html from its events.jsonl, with only the media that its folder has now."""
    start = _start_of(lane_folder)
    tally, page_data = ResultsBuilder(start), PageData(start)
    held = 0
    for entry in read_journal(lane_folder / _EVENTS):
        tally.add(entry)
        page_data.add(entry, text := line_for(entry.event))
        held += len(text) + _BYTES_PER_LINE * (1 + text.count("\n")) if text else 0
        if held > _MOST_LOG_BYTES:
            held = _MOST_LOG_BYTES // 3
            page_data.lines = within_budget(page_data.lines, held)
    files = {file.relative_to(lane_folder).as_posix() for pattern in _SHOWN for file in lane_folder.glob(pattern)}
    _write(lane_folder / _PAGE, lane_page(tally.results(), page_data, files))


def write_run_page(branch_folder: Path) -> None:
    """Render the page that shows a run's lanes side by side. If there is no lane, no page is written."""
    if lanes := _lanes(branch_folder):
        _write(branch_folder / _PAGE, run_page({lane.name: _results_in(lane) for lane in lanes}))


def render_latest(folder: Path) -> Path:
    """Render the latest run in or under the folder again, and return the page to open."""
    if (folder / _EVENTS).is_file():
        write_lane_report(folder)
        return folder / _PAGE
    found = next(filter(None, (_lanes(folder, pattern) for pattern in _LANES_UNDER)), None)
    if found is None:
        raise ConfigError(f"{folder} holds no run. Name the logs folder, or the folder of one run or lane.")
    latest = max(found, key=_age)
    lanes = _lanes(latest.parent)
    for lane in lanes:
        write_lane_report(lane)
    if _is_other_page(latest.parent / _PAGE):
        return latest / _PAGE
    write_run_page(latest.parent)
    return (latest.parent if len(lanes) > 1 else latest) / _PAGE


def latest_runs(logs: Path, count: int) -> list[Path]:
    """Return the folders of the last `count` runs of the pack that was tested last, the newest first."""
    lanes = sorted(_lanes(logs, _LANES_UNDER[-1]), key=_age, reverse=True)
    runs = list(dict.fromkeys(lane.parent for lane in lanes if _start_of(lane).pack == _start_of(lanes[0]).pack))
    if len(runs) < count:
        raise ConfigError(f"{logs} holds {counted(len(runs), 'run')} of the latest pack. Name a lane's folder.")
    return runs[:count]


def _age(lane: Path) -> tuple[str, float]:
    return _start_of(lane).timestamp, (lane / _EVENTS).stat().st_mtime


def _lanes(folder: Path, pattern: str = "*") -> list[Path]:
    """Return the lanes under a folder, except those that were killed before their first event."""
    return sorted(file.parent for file in folder.glob(f"{pattern}/{_EVENTS}") if file.stat().st_size)


def _start_of(lane: Path) -> RunStarted:
    first = next(read_journal(lane / _EVENTS), None)
    if first is None or not isinstance(first.event, RunStarted):
        raise ConfigError(f"{lane / _EVENTS} does not begin with the start of a run.")
    return first.event


def _results_in(lane: Path) -> TestResult:
    try:
        return TestResult.model_validate_json((lane / "results.json").read_bytes())
    except (FileNotFoundError, ValidationError):  # The host was killed before it wrote the results.
        return results_of(read_journal(lane / _EVENTS))


def _is_other_page(page: Path) -> bool:
    """Return whether a page is not a run's page, and so must stay. Lanes may be in a published site or in downloads."""
    return page.exists() and GENERATOR.encode() not in page.read_bytes()


def _write(file: Path, text: str) -> None:
    file.write_text(text, encoding="utf-8", errors="replace", newline="\n")
