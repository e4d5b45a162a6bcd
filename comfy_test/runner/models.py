"""The run's models: links to the mounted ones before it, and after it models.json, of those it opened or brought."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from comfy_test.model.event import Document
from comfy_test.model.finding import counted, finding, listed
from comfy_test.model.job import JobModel
from comfy_test.model.workflow import Json
from comfy_test.runner.model_links import ModelLinks
from comfy_test.runner.session import Session

_NO_MODEL = re.compile(r"configs/|(.*/)?(put_[^/]*$|refs/|\.locks/|[^/]*\.lock$)")
_HUGGING_FACE = re.compile(r"models--([^/\s]+?)--([^/\s]+)|https://huggingface\.co/([^/\s]+)/([^/\s]+)")


@contextmanager
def models_of(session: Session) -> Iterator[None]:
    root = Path(session.job.places.comfyui, "models")
    links = ModelLinks(root, session.job.models)
    if links.unreadable:
        message = f"The lane's user can't read these models, so it runs without them: {listed(links.unreadable)}."
        hint = "Let others read them: `chmod -R o+rX` on their folder. Under SELinux, label them container_file_t."
        session.report(finding("note", "model-unreadable", message, hint))
    if links.unwatched:
        session.events.log(f"inotify can't watch {counted(links.unwatched, 'model')}, which models.json will lack.")
    yield
    opened = links.opened()
    links.close()
    if opened:
        session.events.step("Listing the models that were used")
    if document := models_in(root, opened):
        session.events.emit(Document(name="models.json", text=json.dumps(document, indent=2)))


def models_in(root: Path, opened: Iterable[JobModel] = ()) -> Json | None:
    """An image holds no model, so any file that is no link, the run put there."""
    mounted = {model.path: model for model in opened if (root / model.path).is_symlink()}
    own = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    files = {path.relative_to(root).as_posix(): path for path in own} | {p: Path(m.file) for p, m in mounted.items()}
    sizes = {name: path.stat().st_size for name, path in files.items() if not _NO_MODEL.match(name)}
    folders: dict[str, list[Json]] = {}
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        folder, _, rest = name.partition("/")
        model = mounted.get(name)
        entry = {
            "path": rest or folder,
            **_size("size", sizes[name]),
            "sha256": (model and model.sha256) or _hash(files[name]),
            "origin": "run" if model is None else "cache" if model.url else "mounted",
            **({"url": model.url} if model and model.url else {}),
        }
        folders.setdefault(folder if rest else ".", []).append(entry)
    if not folders:
        return None
    return {
        "schema": 1,
        "models_dir": str(root),
        "summary": {"total_files": len(sizes), **_size("total_size", sum(sizes.values()))},
        "folders": {
            folder: {
                **_size("total_size", sum(file["size_bytes"] for file in inside)),
                "source": _source(" ".join([folder, *(str(file.get("url", file["path"])) for file in inside)])),
                "files": inside,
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
    if match := _HUGGING_FACE.search(paths):
        repo = "/".join(filter(None, match.groups()))
        return {"type": "huggingface", "repo": repo, "url": f"https://huggingface.co/{repo}"}
    return {"type": "unknown"}
