"""The files of a lane's folder that are computed from its events.jsonl."""

from __future__ import annotations

import csv
import io
import json
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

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
    name: str | None = None
    during: list[ev.Entry] = []
    for entry in read_journal(folder / EVENTS):
        event = entry.event
        if isinstance(event, ev.Document):
            _write(folder / event.name, [event.text])
        elif isinstance(event, ev.WorkflowStarted) and event.workflow in names:
            name, during = event.workflow, []
        if name is not None:
            during.append(entry)
            if isinstance(event, ev.WorkflowEnded | ev.RunEnded):
                _write_one_workflow(folder, name, during)
                name = None


def _write_one_workflow(folder: Path, name: str, entries: list[ev.Entry]) -> None:
    logs = [(entry.t - entries[0].t, entry.event) for entry in entries if isinstance(entry.event, ev.Log)]
    server = [(t, log.text) for t, log in logs if log.source == "server"]
    samples = [entry.event for entry in entries if isinstance(entry.event, ev.Sampled)]
    _write(folder / f"logs/{name}.log", (text for _, text in server))
    _write(folder / f"logs/{name}_console.log", (log.text for _, log in logs if log.source == "browser"))
    if samples:
        heading = [f"# total_ram_gb={samples[0].total_ram_gb}", "t,ram_gb,vram_gb"]
        _write(folder / f"logs/{name}_resources.csv", [*heading, *(_row(s.at, s.ram_gb, s.vram_gb) for s in samples)])
        _write(folder / f"logs/{name}_cpu.csv", ["t,cpu_cores", *(f"{s.at},{s.cpu_cores}" for s in samples)])
    if nodes := node_vram(entry.event for entry in entries):
        rows = (_row(node.node_id, node.node, node.vram_gb, node.torch_vram_gb) for node in nodes)
        _write(folder / f"logs/{name}_vram.csv", ["node_id,node,vram_gb,torch_vram_gb", *rows])
    recorded = next((entry.event for entry in entries if isinstance(entry.event, ev.Recorded)), None)
    if recorded and (folder / f"videos/{name}/driver.mp4").is_file():
        times, offsets = [t for t, _ in server], [0]
        for _, text in server:
            offsets.append(offsets[-1] + len(text.encode()) + 1)
        frames = [{"time": t, "log_offset": offsets[bisect_right(times, t)]} for t in recorded.frames]
        metadata = {"schema": 1, "mp4": "driver.mp4", "total_time": recorded.seconds, "frames": frames}
        _write(folder / f"videos/{name}/metadata.json", [json.dumps(metadata)])


def _row(*cells: str | float | None) -> str:
    """Return one CSV row, escaped so that a spreadsheet does not take a node's name for a formula."""
    line = io.StringIO()
    csv.writer(line).writerow(re.sub(r"^(?=\s*[=+@-])", "'", c) if isinstance(c, str) else c for c in cells)
    return line.getvalue().removesuffix("\r\n")


def _write(file: Path, lines: Iterable[str]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", encoding="utf-8", newline="\n") as out:
        out.writelines(f"{line}\n" for line in lines)
