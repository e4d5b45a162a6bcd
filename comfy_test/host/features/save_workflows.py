"""The work of --save-workflows, which saves the graphs that passed `exercise` as a first suite for the pack."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.output.recording import LaneRun
from comfy_test.model.finding import counted, listed

_PASSING = "exercise/passing"


def save_suite(runs: Sequence[LaneRun], folder: Path) -> str:
    """Copy the passing graphs into `folder`, and return a message for the user.

    Each graph comes from the first lane that has it. An existing file is not replaced.
    """
    graphs = {file.name: file for run in reversed(runs) for file in (run.folder / _PASSING).glob("*.json")}
    kept = sorted(name for name in graphs if (folder / name).exists() or (folder / name).is_symlink())
    try:
        for name in graphs.keys() - kept:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(graphs[name].read_bytes())
    except OSError as error:
        raise ConfigError(
            f"{folder} can't be written: {error.strerror}. The run's {_PASSING}/ has the files."
        ) from None
    message = f"Saved {counted(len(graphs) - len(kept), 'workflow')} in {folder}."
    return message + (f" Left as they were: {listed(kept)}." if kept else "")
