"""Runs a pod without containers: each role is a tree of processes, and the image's folders are in a workspace."""

from __future__ import annotations

import shutil
import subprocess
import tarfile
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from comfy_test.executors.base import Pod, Role, State
from comfy_test.executors.native.tree import HERE, ProcessTree

_FOLDERS = {"/inbox": "inbox", "/outbox": "outbox", "/home/comfy": ""}
_PYTHON, _BOOTSTRAP = "/opt/comfy-test/venv/bin/python", "/opt/comfy-test/bootstrap.py"
_CHUNK = 1 << 16


class NativeExecutor:
    """The executor that runs a lane directly on this machine. It sets no resource limit and no firewall.

    Here a pod's images are the paths of Python interpreters that have the runner's or the sidecar's packages.
    """

    def __init__(self, workspace: Path, bootstrap: Path, environments: Mapping[Role, Mapping[str, str]]) -> None:
        self._roots: dict[Role, Path] = {"lane": workspace, "sidecar": workspace / "sidecar"}
        self._bootstrap, self._environments = bootstrap, environments
        self._pythons: dict[Role, str] = {}
        self._running: dict[Role, ProcessTree] = {}
        self._commands: dict[ProcessTree, Role] = {}
        self._lock = threading.Lock()

    def place(self, role: Role, path: str) -> str:
        """Translate a path of an image to its path on this machine. Return any other text unchanged."""
        for folder, name in _FOLDERS.items():
            if f"{path}/".startswith(f"{folder}/"):
                return str(self._roots[role].joinpath(name, *path.removeprefix(folder).split("/")))
        return {_PYTHON: self._pythons.get(role), _BOOTSTRAP: str(self._bootstrap)}.get(path) or path

    def start(self, pod: Pod) -> None:
        """Create the workspace folders, and start the process of the lane and of the sidecar."""
        self._pythons = {"lane": pod.lane_image}
        if pod.sidecar_image:
            self._pythons["sidecar"] = pod.sidecar_image
        for role, python in self._pythons.items():
            root = self._roots[role]
            for name in ("inbox", "outbox", "work"):
                (root / name).mkdir(parents=True, exist_ok=True)
            with self._output(role).open("wb") as output:
                command: list[str | Path] = [python, HERE / "start.py", self._bootstrap, root / "inbox"]
                self._running[role] = ProcessTree(command, root / "work", self._environments[role], output)
            threading.Thread(target=self._end_commands_with, args=(role, self._running[role]), daemon=True).start()

    def put(self, role: Role, folder: str, archive: IO[bytes]) -> None:
        """Unpack a tar archive into a folder of the workspace."""
        with tarfile.open(fileobj=archive) as members:
            for member in members:
                path = Path(self.place(role, folder), member.name)
                if member.isdir():
                    path.mkdir(exist_ok=True)
                elif member.issym():
                    path.symlink_to(member.linkname)
                elif content := members.extractfile(member):
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file)
                    path.chmod(member.mode)

    def get(self, role: Role, path: str) -> Iterator[bytes]:
        """Return a tar archive of a file or folder in the workspace."""
        if not (here := Path(self.place(role, path))).exists():
            raise FileNotFoundError(path)
        return _archived(here)

    def exec(self, role: Role, command: Sequence[str]) -> Iterator[bytes]:
        """Run a command in a role's folder, and yield its standard output. A role that has ended yields nothing."""
        with self._lock:
            if not self.state(role).running:
                return
            words = [self.place(role, word) for word in command]
            tree = ProcessTree(words, self._roots[role], self._environments[role], stderr=subprocess.DEVNULL)
            self._commands[tree] = role
        assert tree.process.stdout is not None
        try:
            with tree.process.stdout as output:
                while chunk := output.read1(_CHUNK):  # type: ignore[attr-defined]
                    yield chunk
        finally:
            tree.end()

    def state(self, role: Role) -> State:
        """Return whether a role's process is running, or else its exit code and last output."""
        if (tree := self._running.get(role)) is None:
            return State(running=False)
        if (code := tree.process.poll()) is None:
            return State(running=True)
        lines = self._output(role).read_text("utf-8", errors="replace").splitlines()
        return State(False, code, last_output="\n".join(lines[-30:]))

    def cut_network(self) -> str | None:
        """Return the reason why a native run can't be disconnected from the network."""
        return "a native run can't cut this machine's network"

    def restore_network(self) -> str | None:
        """Do nothing, because the network was never disconnected."""
        return None

    def stop(self) -> None:
        """End every process that this executor started."""
        with self._lock:
            trees, self._running = [*self._running.values(), *self._commands], {}
        for tree in trees:
            tree.end()

    def _output(self, role: Role) -> Path:
        return self._roots[role] / "work" / "output.log"

    def _end_commands_with(self, role: Role, tree: ProcessTree) -> None:
        tree.process.wait()
        with self._lock:
            commands = [command for command, its_role in self._commands.items() if its_role == role]
        for command in commands:
            command.end()


def _archived(path: Path) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            archive.add(path, path.name)
        file.seek(0)
        yield from iter(lambda: file.read(_CHUNK), b"")
