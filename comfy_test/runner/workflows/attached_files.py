"""Moves input and output files through an attached server's API, because its folders may be on another machine."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path, PurePosixPath

import requests

from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.errors import ServerError
from comfy_test.model.workflow import Json
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.session import Session
from comfy_test.runner.workflows.input_files import InputFiles
from comfy_test.runner.workflows.outputs import LARGEST_FILE, files_shown

_SECONDS = 120


class Uploads(InputFiles):
    """Input files for an attached server, which are uploaded and not copied into its folder."""

    def __init__(self, session: Session, runtime: Runtime) -> None:
        super().__init__(session, runtime.sidecar)
        self._runtime, self._comfyui = runtime, Path(session.job.places.work, "uploads")
        self._given: dict[Path, bytes] = {}

    def supply(self, value: str, workflow_file: str) -> bool:
        """Upload the file that a widget's value names, unless the server has it. Return whether it was uploaded."""
        if not super().supply(value, workflow_file):
            return False
        api, file = self._runtime.server().api, self._session.supplied[-1]
        kind, *folders, name = file.relative_to(self._comfyui).parts
        form, content = {"type": kind, "subfolder": "/".join(folders)}, file.read_bytes()
        try:
            if api.session.head(f"{api.base_url}/view", params=form | {"filename": name}, timeout=_SECONDS).ok:
                self.stand_ins.pop(value, None)
                return False
            sent = api.session.post(
                f"{api.base_url}/upload/image", form, files={"image": (name, content)}, timeout=_SECONDS
            )
        except requests.RequestException as error:
            raise ServerError(f"ComfyUI did not accept the input {name}.", str(error)) from error
        if sent.ok:
            self._given[Path(self._session.job.places.comfyui, kind, *folders, name)] = content
        return sent.ok

    def delete_uploads(self) -> None:
        """Delete the uploads that are found in this machine's ComfyUI folder. The API can't delete a file."""
        for file, content in self._given.items():
            with suppress(OSError):
                if file.read_bytes() == content:
                    file.unlink()


def downloaded(session: Session, api: ComfyUIClient, shown: Json) -> Path:
    """Download the files in a history entry's `outputs`. Return a folder that is laid out like ComfyUI's own."""
    root = Path(session.job.places.work, "downloads")
    for value in files_shown(shown):
        asked = {key: str(value.get(key) or "") for key in ("type", "subfolder", "filename")}
        path = PurePosixPath(*(part.replace("\\", "/") for part in asked.values()))
        if path.is_absolute() or ".." in path.parts or ":" in str(path):
            continue
        try:
            with api.session.get(f"{api.base_url}/view", params=asked, timeout=_SECONDS, stream=True) as answer:
                if answer.ok and int(answer.headers.get("Content-Length", 0)) <= LARGEST_FILE:
                    (root / path).parent.mkdir(parents=True, exist_ok=True)
                    (root / path).write_bytes(answer.content)
        except requests.RequestException as error:
            raise ServerError(f"ComfyUI did not send its output {path.name}.", str(error)) from error
    return root
