"""The index.html of a lane's folder, and the one above it that shows a run's lanes side by side."""

from __future__ import annotations

from pathlib import Path


def write_lane_report(lane_folder: Path) -> None:
    """Renders from the folder's events.jsonl, and shows only the media that the folder holds now."""


def write_run_page(branch_folder: Path) -> None:
    """Renders from the results.json of each lane in the folder."""
