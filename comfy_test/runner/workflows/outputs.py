"""Saves what a workflow's output nodes showed: images, videos, audio and text."""

from __future__ import annotations

import hashlib
import re
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from PIL import Image, ImageSequence

from comfy_test.comfyui.pictures import PICTURE_SUFFIXES
from comfy_test.model.event import OutputKept
from comfy_test.model.golden import plain_text
from comfy_test.model.workflow import Json
from comfy_test.runner.session import Session

MOST_OUTPUTS = 64
"""The largest number of outputs that is saved for one workflow."""
LARGEST_FILE = 64 * 2**20
LONGEST_TEXT = 20_000
# Only formats that a browser shows without running any code are saved.
_MEDIA = (*PICTURE_SUFFIXES, ".mp4", ".webm", ".flac", ".mp3", ".wav", ".ogg", ".opus")


def keep_outputs(
    session: Session, workflow: str, prompt: Json, shown: Json, copies: Path | None = None
) -> list[OutputKept]:
    """Save and emit the outputs in `shown`, which is a history entry's `outputs`, and return their events.

    Files are named by node and position, because ComfyUI's own names are random.
    """
    comfyui, folder = copies or Path(session.job.places.comfyui), Path(session.job.places.output, "outputs", workflow)
    if shown:
        shutil.rmtree(folder, ignore_errors=True)  # This removes the outputs of the other execution level.
    every = ((node_id, *item) for node_id in sorted(shown) for item in enumerate(_items(shown[node_id], comfyui), 1))
    kept = []
    for node_id, number, item in islice(every, MOST_OUTPUTS):
        node = prompt.get(node_id, {}).get("class_type", "")
        output = OutputKept(node_id=node_id, node=node, position=number, sha256=hash_of(item))
        if isinstance(item, str):
            # The text is masked here as the host would mask it, so that it equals its golden and no excerpt shows half
            # of a secret.
            text = plain_text(session.masked(item))
            rest = hash_of(text[LONGEST_TEXT:]) if text[LONGEST_TEXT:] else None
            kept.append(output.model_copy(update={"text": text[:LONGEST_TEXT], "rest_sha256": rest}))
        else:
            name = f"{re.sub(r'[^A-Za-z0-9]', '_', node_id)[:80]}-{number}{item.suffix.lower()}"
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(item, folder / name)
            kept.append(output.model_copy(update={"file": f"outputs/{workflow}/{name}"}))
        session.events.emit(kept[-1])
    return kept


def picture_hashes(session: Session, shown: Json) -> dict[str, str]:
    """Return a hash of the images that each node showed. Video and audio are left out, as they may hold a date."""
    files = {node_id: _items(ui, Path(session.job.places.comfyui)) for node_id, ui in shown.items()}
    return {
        node_id: "".join(hash_of(i) for i in items if isinstance(i, Path) and i.suffix.lower() in PICTURE_SUFFIXES)
        for node_id, items in files.items()
    }


def hash_of(item: Path | str) -> str:
    """Return the SHA-256 of a text or a file.

    For an image only the pixels count, because its file also holds the workflow as laid out on this screen.
    """
    if isinstance(item, str):
        return hashlib.sha256(item.encode()).hexdigest()
    try:
        with Image.open(item) as picture:
            digest = hashlib.sha256(f"{picture.mode} {picture.size}".encode())
            for frame in ImageSequence.Iterator(picture):
                digest.update(frame.convert("RGBA").tobytes() if frame.mode == "P" else frame.tobytes())
            return digest.hexdigest()
    except (OSError, ValueError, Image.DecompressionBombError):
        return hashlib.sha256(item.read_bytes()).hexdigest()


def files_shown(shown: Json) -> Iterator[Json]:
    """Yield the history's entries for the files that `keep_outputs` may save."""
    lists = (values for _, ui in sorted(shown.items()) if isinstance(ui, dict) for values in ui.values())
    values = (value for each in lists for value in (each if isinstance(each, list) else [each]))
    files = (value for value in values if isinstance(value, dict) and value.get("type") in ("output", "temp"))
    return islice((file for file in files if str(file.get("filename")).lower().endswith(_MEDIA)), MOST_OUTPUTS)


def absent_files(session: Session, shown: Json) -> Iterator[tuple[str, str]]:
    """Yield the node id and the name of each file in a history entry's `outputs` that does not exist."""
    for node_id, ui in shown.items():
        for value in files_shown({node_id: ui}):
            if not _path_of(value, Path(session.job.places.comfyui)).exists():
                yield node_id, str(value.get("filename"))


def _path_of(entry: Json, comfyui: Path) -> Path:
    folder, inner = comfyui / str(entry["type"]), str(entry.get("subfolder") or "")
    # Under Wine, it has backslashes.
    inner = inner if (folder / inner).is_dir() else inner.replace("\\", "/")
    return folder / inner / str(entry.get("filename"))


def _items(ui: object, comfyui: Path) -> Iterator[Path | str]:
    for values in ui.values() if isinstance(ui, dict) else ():
        values = values if isinstance(values, list) else [values]
        # If a node returns one string instead of a list, ComfyUI splits it into letters.
        if values and all(isinstance(value, str) and len(value) == 1 for value in values):
            values = ["".join(values)]
        for value in values:
            if isinstance(value, str):
                yield value.encode(errors="replace").decode()
            elif isinstance(value, dict) and value.get("type") in ("output", "temp"):
                file = _path_of(value, comfyui)
                if file.suffix.lower() in _MEDIA and file.is_file() and file.stat().st_size <= LARGEST_FILE:
                    yield file
