"""models.json: the models that the run brought into ComfyUI's models folder."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path

from comfy_test.model.event import Document
from comfy_test.model.workflow import Json
from comfy_test.runner.session import Session

_NO_MODEL = re.compile(r"configs/|(.*/)?(put_[^/]*$|refs/|\.locks/|[^/]*\.lock$)")
_HUGGING_FACE = re.compile(r"models--([^/]+?)--([^/]+)")


def tell_models(session: Session) -> None:
    if document := models_in(Path(session.job.places.comfyui, "models")):
        session.events.emit(Document(name="models.json", text=json.dumps(document, indent=2)))


def models_in(root: Path) -> Json | None:
    """An image holds no model, so whatever is there, the run put there."""
    files = {
        path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file() and not path.is_symlink()
    }
    sizes = {name: path.stat().st_size for name, path in files.items() if not _NO_MODEL.match(name)}
    folders: dict[str, dict[str, int]] = {}
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        folder, _, rest = name.partition("/")
        folders.setdefault(folder if rest else ".", {})[rest or folder] = sizes[name]
    if not folders:
        return None
    return {
        "schema": 1,
        "models_dir": str(root),
        "summary": {"total_files": len(sizes), **_size("total_size", sum(sizes.values()))},
        "folders": {
            folder: {
                **_size("total_size", sum(inside.values())),
                "source": _source(" ".join([folder, *inside])),
                "files": [
                    {"path": path, **_size("size", size), "sha256": _hash(root / folder / path)}
                    for path, size in inside.items()
                ],
            }
            for folder, inside in folders.items()
        },
    }


def _hash(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as content:
        while chunk := content.read(2**22):
            digest.update(chunk)
    return digest.hexdigest()


def _size(key: str, size: int) -> Json:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return {f"{key}_bytes": size, f"{key}_human": f"{size / 1024**power:.1f} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"}


def _source(paths: str) -> Json:
    if match := _HUGGING_FACE.search(paths.replace(" ", "/")):
        repo = f"{match[1]}/{match[2]}"
        return {"type": "huggingface", "repo": repo, "url": f"https://huggingface.co/{repo}"}
    return {"type": "unknown"}
