"""Links the mounted models into ComfyUI's models folder, and lists the models that a run used in models.json."""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import re
import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from comfy_test.model.event import Document
from comfy_test.model.finding import counted, listed
from comfy_test.model.job import JobModel
from comfy_test.model.workflow import Json
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence

_NO_MODEL = re.compile(r"configs/|(.*/)?(put_[^/]*$|refs/|\.locks/|[^/]*\.lock$)")
_HUGGING_FACE = re.compile(r"models--([^/\s]+?)--([^/\s]+)|https://huggingface\.co/([^/\s]+)/([^/\s]+)")
_IN_OPEN, _IN_ONESHOT = 0x20, 0x80000000
_FIRST_OPEN = _IN_OPEN | _IN_ONESHOT
_EVENT = struct.Struct("iIII")


@contextmanager
def models_of(session: Session) -> Iterator[None]:
    """Link the job's models for the block. Afterwards, emit models.json with those that were opened or added."""
    root = Path(session.job.places.comfyui, "models")
    links = ModelLinks(root, session.job.models)
    if links.unreadable:
        message = f"The lane's user can't read these models, so it runs without them: {listed(links.unreadable)}."
        hint = "Let others read them: `chmod -R o+rX` on their folder. Under SELinux, label them container_file_t."
        session.report(Evidence("model-unreadable", message, hint))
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
    """Return the content of models.json for the opened and the added models, or None if there are none.

    An image holds no model, so the run must have added any file that is not a link.
    """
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


class ModelLinks:
    """Links mounted models into ComfyUI's own folder, which stays writable, and detects which are opened.

    It uses inotify, because safetensors and onnxruntime open their files where Python doesn't see it.
    """

    def __init__(self, root: Path, models: Sequence[JobModel]) -> None:
        self.unreadable: list[str] = []
        self.unwatched = 0
        self._watched: dict[int, list[JobModel]] = {}
        self._opened: dict[str, JobModel] = {}
        libc = ctypes.CDLL(None) if models and sys.platform == "linux" else None
        self._watcher = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if libc else -1
        for model in models:
            if not os.access(model.file, os.R_OK):
                self.unreadable.append(model.path)
                continue
            with suppress(FileExistsError, NotADirectoryError):  # A file that ComfyUI ships at that path is kept.
                (root / model.path).parent.mkdir(parents=True, exist_ok=True)
                if os.path.realpath(root / model.path) != model.file:  # Under --watch, the link may exist already.
                    (root / model.path).symlink_to(model.file)
                watch = libc.inotify_add_watch(self._watcher, os.fsencode(model.file), _FIRST_OPEN) if libc else -1
                self.unwatched += watch < 0
                self._watched.setdefault(watch, []).append(model)

    def close(self) -> None:
        """Stop watching the model files. The links stay."""
        if self._watcher >= 0:
            os.close(self._watcher)

    def opened(self) -> list[JobModel]:
        """Return the models that any process has opened since they were linked."""
        with suppress(BlockingIOError):
            while self._watcher >= 0:
                # A watch on a file gives events with no name, so all are of one size.
                for watch, mask, _, _ in _EVENT.iter_unpack(os.read(self._watcher, _EVENT.size * 1024)):
                    if mask & _IN_OPEN:
                        self._opened |= {model.path: model for model in self._watched[watch]}
        return list(self._opened.values())
