"""Runs a scenario run's workers in a lane's sidecar. The supervisor and the run's folder stay on the host."""

from __future__ import annotations

import io
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import JsonValue

from comfy_test.executors.docker.engine import archive_from, engine
from comfy_test.host.features.interactive import USUAL_PORT
from comfy_test.host.io.archive import Member, archive_of
from comfy_test.host.io.journal import Journal
from comfy_test.host.lane.delivery import INBOX, code_of
from comfy_test.host.lane.follow import BOOTSTRAP
from comfy_test.host.output.collect import received, unpack
from comfy_test.scenarios.model.protocol import Reply
from comfy_test.scenarios.store.pack_folder import files_of
from comfy_test.scenarios.store.runs import RunFolder
from comfy_test.scenarios.store.sites import SiteFolder
from comfy_test.scenarios.supervisor.workers import WORKER, WorkerLocation

ADDRESS = f"http://127.0.0.1:{USUAL_PORT}/"
LEDGER_FOLDER = "/outbox/site"
"""The ledger is kept in the sidecar, so it is removed with the lane, as the library is."""
_USER = 1000
_FREE_TEXT = frozenset({"text", "reason", "detail", "notes", "trace", "facts"})


def site_folder_of(run: RunFolder) -> SiteFolder:
    """Return the folder that holds the locks of a run's lane."""
    return SiteFolder(run.path / "site")


class Sidecar(WorkerLocation):
    """A sidecar container as the location in which workers run."""

    in_lane = True

    def __init__(
        self,
        container: str,
        journal: Journal | None = None,
        variables: Mapping[str, str] | None = None,
        secret_values: tuple[str, ...] = (),
    ) -> None:
        """Use a running container. `journal` masks the lane's secrets, and `variables` are those that have a name."""
        self.secret_values = secret_values
        self._named = {value: f"<secret {name}>" for name, value in (variables or {}).items() if value}
        self._container, self._journal = container, journal or Journal(io.StringIO())
        self._output_folders: dict[Path, str] = {}

    def copy_code(self) -> None:
        """Copy the comfy-test code that a worker needs into the container."""
        self._put(list(code_of("scenarios", "sidecar", "model")))

    def command(self) -> Sequence[str]:
        """Return the command that starts a worker in the container.

        It uses the docker program, which closes the worker's input when the supervisor dies.
        """
        python = [BOOTSTRAP[0], "-m", WORKER]
        return ["docker", "exec", "--interactive", "--env", f"PYTHONPATH={INBOX}/code", self._container, *python]

    def copy_pack(self, folder: Path) -> str:
        """Copy a pack into the container, and return its path there."""
        name = f"packs/{uuid.uuid4().hex[:8]}"
        self._put([Member(f"{name}/{file.as_posix()}", folder / file, owner=_USER) for file, _ in files_of(folder)])
        return f"{INBOX}/{name}"

    def output_path_for(self, folder: Path) -> str:
        """Return a new folder in the container for the files that `fetch` later copies to `folder`."""
        self._output_folders[folder] = f"/outbox/{uuid.uuid4().hex}"
        return self._output_folders[folder]

    def fetch(self, folder: Path) -> None:
        """Copy the files that the worker wrote for `folder` out of the container, and mask the secrets in them."""
        with (
            engine() as client,
            suppress(FileNotFoundError),  # The worker ended before it wrote anything.
            received(archive_from(client, self._container, self._output_folders.pop(folder))) as archive,
        ):
            unpack(archive, folder, allowed=lambda _: True, landed=self._journal.mask_file)

    def masked(self, reply: Reply) -> Reply:
        """Return a worker's reply with the secrets masked. In an item, a named secret becomes a placeholder."""
        names = _FREE_TEXT if reply.kind.startswith("done") else {"value"}
        masked = self._journal.masked_fields(reply.model_dump(), names)
        if isinstance(reply.value, dict) and isinstance(attempt := reply.value.get("attempt"), dict):
            masked["value"]["attempt"]["item"] = _replaced(attempt["item"], self._named, self._journal.masked)
        return Reply.model_validate(masked)

    def with_secrets(self, item: JsonValue) -> JsonValue:
        """Return a stored item with each placeholder replaced by its secret."""
        return _replaced(item, {name: value for value, name in self._named.items()}, str)

    def _put(self, members: list[Member]) -> None:
        with engine() as client, archive_of(members) as archive:
            client.api.put_archive(self._container, INBOX, archive)


def _replaced(item: JsonValue, words: Mapping[str, str], rest: Callable[[str], str]) -> JsonValue:
    """Replace `words` in each text of an item, and apply `rest` to the text between them."""
    if isinstance(item, dict):
        return {str(_replaced(key, words, rest)): _replaced(value, words, rest) for key, value in item.items()}
    if isinstance(item, list):
        return [_replaced(value, words, rest) for value in item]
    if not isinstance(item, str):
        return item
    pieces = re.split(f"({'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})", item) if words else [item]
    return "".join(words[piece] if piece in words else rest(piece) for piece in pieces)
