"""Keeps what a workflow's output nodes showed: pictures, clips, sounds and text."""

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
"""For each workflow."""
LARGEST_FILE = 64 * 2**20
LONGEST_TEXT = 20_000
# Only what a browser shows without running any of it.
_MEDIA = (*PICTURE_SUFFIXES, ".mp4", ".webm", ".flac", ".mp3", ".wav", ".ogg", ".opus")


def keep_outputs(
    session: Session, workflow: str, prompt: Json, shown: Json, copies: Path | None = None
) -> list[OutputKept]:
    """`shown` is the history's `outputs`. Files are named by node and position: ComfyUI's own names are random."""
    comfyui, folder = copies or Path(session.job.places.comfyui), Path(session.job.places.output, "outputs", workflow)
    if shown:
        shutil.rmtree(folder, ignore_errors=True)  # The other execution level's.
    every = ((node_id, *item) for node_id in sorted(shown) for item in enumerate(_items(shown[node_id], comfyui), 1))
    kept = []
    for node_id, number, item in islice(every, MOST_OUTPUTS):
        node = prompt.get(node_id, {}).get("class_type", "")
        output = OutputKept(node_id=node_id, node=node, position=number, sha256=hash_of(item))
        if isinstance(item, str):
            # Masked here as the host would, so that a golden equals it and no excerpt shows half of a secret.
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
    """For each node, of all the pictures that it showed. The file of a clip or a sound may hold the time."""
    files = {node_id: _items(ui, Path(session.job.places.comfyui)) for node_id, ui in shown.items()}
    return {
        node_id: "".join(hash_of(i) for i in items if isinstance(i, Path) and i.suffix.lower() in PICTURE_SUFFIXES)
        for node_id, items in files.items()
    }


def hash_of(item: Path | str) -> str:
    """A picture's file also holds the workflow, as laid out on this screen, so only its pixels count."""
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
    """Those that `keep_outputs` may want, as the history names them."""
    lists = (values for _, ui in sorted(shown.items()) if isinstance(ui, dict) for values in ui.values())
    values = (value for each in lists for value in (each if isinstance(each, list) else [each]))
    files = (value for value in values if isinstance(value, dict) and value.get("type") in ("output", "temp"))
    return islice((file for file in files if str(file.get("filename")).lower().endswith(_MEDIA)), MOST_OUTPUTS)


def _items(ui: object, comfyui: Path) -> Iterator[Path | str]:
    for values in ui.values() if isinstance(ui, dict) else ():
        values = values if isinstance(values, list) else [values]
        # A node that gives one string where a list is due has it cut into letters.
        if values and all(isinstance(value, str) and len(value) == 1 for value in values):
            values = ["".join(values)]
        for value in values:
            if isinstance(value, str):
                yield value.encode(errors="replace").decode()
            elif isinstance(value, dict) and value.get("type") in ("output", "temp"):
                folder, inner = comfyui / value["type"], str(value.get("subfolder") or "")
                inner = inner if (folder / inner).is_dir() else inner.replace("\\", "/")  # As Wine spells it.
                file = folder / inner / str(value.get("filename"))
                if file.suffix.lower() in _MEDIA and file.is_file() and file.stat().st_size <= LARGEST_FILE:
                    yield file
