"""The files of a lane's folder that are computed from its events.jsonl."""

from __future__ import annotations

import csv
import io
import json
import re
from array import array
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

from comfy_test.host.io.journal import read_journal
from comfy_test.host.output.lock import lock_of
from comfy_test.host.output.logs import line_for
from comfy_test.host.output.reports import write_lane_report
from comfy_test.host.output.results import results_of
from comfy_test.host.output.usage import node_vram
from comfy_test.model import event as ev
from comfy_test.model.lock import LOCK
from comfy_test.model.result import TestResult
from comfy_test.report.lane.transcript import chapter_of, kind_of

EVENTS = "events.jsonl"


def write_derived(folder: Path) -> TestResult:
    """Write a lane's results, lock, logs and report from its events, and return the results."""
    results = results_of(read_journal(folder / EVENTS))
    _write(draft := folder / ".results.json", [results.model_dump_json(indent=2)])
    # The rename leaves the file complete or absent, even if this process is killed.
    draft.replace(folder / "results.json")
    _write(folder / LOCK, [lock_of(read_journal(folder / EVENTS), results).model_dump_json(indent=2)])
    _write_install_log(folder, results.duration_seconds)
    _write_workflow_files(folder, {workflow.name for workflow in results.workflows})
    write_lane_report(folder)
    return results


def install_row(entry: ev.Entry) -> dict[str, Any] | None:
    """Return an event as a row of install.jsonl, or None if it is not shown there."""
    if name := chapter_of(entry.event):
        return {"t": entry.t, "s": "chapter", "m": name}
    if (text := line_for(entry.event)) is None:
        return None
    row = {"t": entry.t, "s": entry.event.stream if isinstance(entry.event, ev.Log) else "log", "m": text}
    return row | {"bad": True} if kind_of(entry.event) == "error" else row


def _write_install_log(folder: Path, duration: float) -> None:
    entries = read_journal(folder / EVENTS)
    chapters = [{"t": entry.t, "name": name} for entry in entries if (name := chapter_of(entry.event))]

    def rows() -> Iterator[object]:
        yield {"v": 1, "chapters": chapters, "duration": duration}
        yield from filter(None, map(install_row, read_journal(folder / EVENTS)))

    _write(folder / "install.jsonl", (json.dumps(row, ensure_ascii=False) for row in rows()))


def _write_workflow_files(folder: Path, names: Collection[str]) -> None:
    """Write each workflow's logs and metadata. Only names from the host become paths, whatever the lane sends."""

    def entries_in_workflows() -> Iterator[tuple[tuple[str, float, int], ev.Entry]]:
        start = None
        for entry in read_journal(folder / EVENTS):
            event = entry.event
            if isinstance(event, ev.Document):
                _write(folder / event.name, [event.text])
            elif isinstance(event, ev.WorkflowStarted) and event.workflow in names:
                start = event.workflow, entry.t, entry.n
            if start:
                yield start, entry
            if isinstance(event, ev.WorkflowEnded | ev.RunEnded):
                start = None

    for (name, began, _), pairs in groupby(entries_in_workflows(), itemgetter(0)):
        _write_one_workflow(folder, name, began, (entry for _, entry in pairs))


def _write_one_workflow(folder: Path, name: str, began: float, entries: Iterable[ev.Entry]) -> None:
    """Write one workflow's files. Its log lines are not held in memory, as there may be millions."""
    events: list[ev.Event] = []
    times, offsets = array("d"), array("q", [0])
    with _opened(folder / f"logs/{name}.log") as server, _opened(folder / f"logs/{name}_console.log") as console:
        for entry in entries:
            if not isinstance(event := entry.event, ev.Log):
                events.append(event)
            elif event.source == "browser":
                console.write(f"{event.text}\n")
            elif event.source == "server":
                server.write(f"{event.text}\n")
                times.append(entry.t - began)
                offsets.append(offsets[-1] + len(event.text.encode()) + 1)
    samples = [event for event in events if isinstance(event, ev.Sampled)]
    if samples:
        heading = [f"# total_ram_gb={samples[0].total_ram_gb}", "t,ram_gb,vram_gb"]
        _write(folder / f"logs/{name}_resources.csv", [*heading, *(_row(s.at, s.ram_gb, s.vram_gb) for s in samples)])
        _write(folder / f"logs/{name}_cpu.csv", ["t,cpu_cores", *(f"{s.at},{s.cpu_cores}" for s in samples)])
    if nodes := node_vram(events):
        rows = (_row(node.node_id, node.node, node.vram_gb, node.torch_vram_gb) for node in nodes)
        _write(folder / f"logs/{name}_vram.csv", ["node_id,node,vram_gb,torch_vram_gb", *rows])
    recorded = next((event for event in events if isinstance(event, ev.Recorded)), None)
    if recorded and (folder / f"videos/{name}/driver.mp4").is_file():
        frames = [{"time": t, "log_offset": offsets[bisect_right(times, t)]} for t in recorded.frames]
        metadata = {"schema": 1, "mp4": "driver.mp4", "total_time": recorded.seconds, "frames": frames}
        _write(folder / f"videos/{name}/metadata.json", [json.dumps(metadata)])


def _row(*cells: str | float | None) -> str:
    """Return one CSV row, escaped so that a spreadsheet does not take a node's name for a formula."""
    line = io.StringIO()
    csv.writer(line).writerow(re.sub(r"^(?=\s*[=+@-])", "'", c) if isinstance(c, str) else c for c in cells)
    return line.getvalue().removesuffix("\r\n")


def _write(file: Path, lines: Iterable[str]) -> None:
    with _opened(file) as out:
        out.writelines(f"{line}\n" for line in lines)


def _opened(file: Path) -> TextIO:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file.open("w", encoding="utf-8", newline="\n")
