"""The work of --update-goldens, which copies outputs from finished lanes into the pack."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from comfy_test.comfyui.pictures import PICTURE_SUFFIXES, UnreadablePicture, read_picture
from comfy_test.errors import ConfigError
from comfy_test.host.features.goldens.store import NewGolden, StoredGoldens, refuse_links, store_goldens
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import read_journal
from comfy_test.host.output.derived import EVENTS
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.pack.config import read_config
from comfy_test.host.pack.files import list_files
from comfy_test.host.plan.goldens import hidden_goldens_warning
from comfy_test.host.request import Request
from comfy_test.host.settings.lanes import lanes
from comfy_test.model import event as ev
from comfy_test.model.finding import Finding, counted, listed
from comfy_test.model.golden import GOLDENS, folder_of
from comfy_test.model.lane import lane_named

_ANY_SIZE = 2**63


@dataclass
class Update:
    """The report of what --update-goldens did."""

    lines: list[str] = field(default_factory=list)
    """One line for each workflow, which says what happened to its goldens."""
    refusals: list[str] = field(default_factory=list)
    """One line for each folder of goldens that could not be written."""
    hidden: Finding | None = None


def folder_to_update(request: Request) -> Path:
    """Return the pack's folder, or raise ConfigError if it can't take goldens.

    This is also called before the run, so that no run is wasted.
    """
    folder = Path(request.pack or ".").expanduser()
    if not folder.is_dir():
        raise ConfigError("--update-goldens writes into the pack, so that must be a local folder. Clone it first.")
    refuse_links(folder.resolve(), GOLDENS)
    return folder.resolve()


def update_goldens(request: Request, runs: Sequence[LaneRun]) -> Update:
    """Store the outputs of the runs as goldens in the pack.

    If several lanes have the same backend, a workflow's goldens come from the first lane in which it passed.
    """
    root, update = folder_to_update(request), Update()
    config = read_config(root, file=request.config).test.goldens
    summaries: dict[str, str] = {}
    stored: dict[str, tuple[str, ...]] = {}
    for run in runs:
        if run.results.reason:
            update.lines.append(f"Nothing is stored from {run.results.lane}, which did not run to its end.")
            continue
        backend, outputs = _backend_of(run), _clean_outputs(run)
        for workflow in run.results.workflows:
            if (path := folder_of(backend, workflow.name)) in stored:
                continue
            if not config.of(workflow.name).enabled:
                summaries[path] = "left as it was; the config switches it off"
            elif workflow.stand_ins:
                summaries[path] = f"left as it was; a run with stand-ins makes no golden ({workflow.mark})"
            elif workflow.name not in outputs:
                why = "did not run to its end" if workflow.status == "skipped" else "had an error"
                summaries[path] = f"left as it was; the workflow {why}"
            else:
                stored[path] = ()
                try:
                    fresh, without = _fresh(run.folder / "outputs" / workflow.name, outputs[workflow.name])
                    goldens = store_goldens(root, path, fresh, request.options.seed)
                except (ConfigError, OSError) as error:
                    summaries.pop(path, None)
                    update.refusals.append(f"{path} was not updated: {error}")
                else:
                    stored[path], summaries[path] = goldens.files, _summary(goldens, without)
    update.lines += [f"{path}: {what}" for path, what in summaries.items()]
    if files := {f"{path}/{name}" for path, names in stored.items() for name in names}:
        seen = list_files(root, Git(request.sources), [request.logs.resolve()], _ANY_SIZE).paths
        update.hidden = hidden_goldens_warning(hidden) if (hidden := sorted(files - set(seen))) else None
    return update


def _backend_of(run: LaneRun) -> str:
    events = (entry.event for entry in read_journal(run.folder / EVENTS))
    planned = next(event for event in events if isinstance(event, ev.RunPlanned))
    return lane_named(planned.settings.lane, lanes()).backend


def _clean_outputs(run: LaneRun) -> dict[str, list[ev.OutputKept]]:
    """Return the outputs of the workflows that passed, with no stand-in, at every level that ran them.

    The lane's folder has the files of the last such level.
    """
    outputs: dict[str, list[ev.OutputKept]] = {}
    current: list[ev.OutputKept] = []
    flawed = {found.workflow for found in run.results.findings if found.severity == "error"}
    for entry in read_journal(run.folder / EVENTS):
        match event := entry.event:
            case ev.WorkflowStarted():
                current = []
            case ev.OutputKept():
                current.append(event)
            case ev.WorkflowEnded(status="pass", stand_ins=None):
                outputs[event.workflow], current = current, []
            case ev.WorkflowEnded():
                flawed.add(event.workflow)
    return {name: kept for name, kept in outputs.items() if name not in flawed}


def _fresh(folder: Path, outputs: Sequence[ev.OutputKept]) -> tuple[list[NewGolden], list[str]]:
    """Return the new goldens, and the names of the outputs that can't have one.

    A picture is encoded again, so that no byte of the lane's untrusted file is kept.
    """
    fresh, without = [], []
    for output in outputs:
        name = (output.file or "").rpartition("/")[2]
        if output.text is not None:
            fresh.append(NewGolden(output, output.text.encode()))
        elif not (re.fullmatch(r"[\w-]+\.\w+", name, re.ASCII) and (folder / name).is_file()):
            raise ConfigError(f"its output {name!r} was not collected from the lane.")
        elif not name.endswith(PICTURE_SUFFIXES):
            without.append(f"{name} (no picture or text)")
        else:
            try:
                picture = read_picture(folder / name)
                fresh.append(NewGolden(output, picture.as_png(), len(picture.frames)))
            except UnreadablePicture as error:
                without.append(f"{name} ({error})")
    return fresh, without


def _summary(goldens: StoredGoldens, without: Sequence[str]) -> str:
    def parts() -> Iterator[str]:
        if goldens.written:
            yield f"wrote {listed(goldens.written)}"
        if same := len(goldens.files) - len(goldens.written):
            yield f"{counted(same, 'file')} unchanged"
        if goldens.removed:
            yield f"removed {listed(goldens.removed)}"
        if without:
            yield f"no golden for {listed(without, 3)}"

    return "; ".join(parts()) or "nothing to store; the workflow shows no picture or text"
