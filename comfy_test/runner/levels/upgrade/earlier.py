"""Runs the earlier release in a second ComfyUI, so that the first one needs no restart."""

from __future__ import annotations

import shutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from comfy_test.analysis.requirements import all_requirements
from comfy_test.analysis.source import PackSource
from comfy_test.errors import ServerError
from comfy_test.model.job import JobPack
from comfy_test.model.workflow import Json
from comfy_test.runner.levels.install.restore import set_packages
from comfy_test.runner.observations import PackLoaded
from comfy_test.runner.server.forking import ProbeFiles, boot
from comfy_test.runner.server.process import Server
from comfy_test.runner.session import Session, Skipped
from comfy_test.runner.targets import target_for
from comfy_test.runner.targets.pins import requirements_file
from comfy_test.runner.workflows.context import LevelContext

_NO_INSTALLS = {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}
"""These variables stop the earlier release from changing the lane's packages if it runs pip on import."""
_OTHER_REF = "Name a release that loads in this lane, with --since."


@dataclass(frozen=True)
class RunningRelease:
    """The earlier release in its running server."""

    server: Server
    definitions: Json
    """The entries of /object_info for the release's own nodes."""
    scripts: dict[str, bytes]


@contextmanager
def running(context: LevelContext, ref: str, release: JobPack) -> Iterator[RunningRelease]:
    """Put the earlier release into the pack's folder, and run it for the block. Raise Skipped if it does not load."""
    session, runtime, job = context.session, context.runtime, context.session.job
    if session.target.is_windows:  # Windows can't rename a folder that is in use.
        runtime.stop()
    aside, packages = Path(job.places.work, "version-under-test"), session.target.packages()
    with ExitStack() as undo:
        undo.callback(set_packages, session.target, packages)
        shutil.move(session.installed, aside)
        undo.callback(shutil.move, aside, session.installed)
        undo.callback(shutil.rmtree, session.installed)
        shutil.copytree(Path(job.places.packs, release.name), session.installed, symlinks=True)
        _add_dropped_packages(session, release, packages)
        session.events.step(f"Starting ComfyUI with {ref}")
        second = job.model_copy(update={"port": _free_port()})
        options = runtime.server_options.extended({**dict.fromkeys(job.secrets), **_NO_INSTALLS})
        target, files = target_for(second, session.events), ProbeFiles.create(job, "earlier")
        server = Server(second, target, files, boot(second, target, files, options))
        undo.callback(server.child.end)
        is_up = server.wait_for_boot()
        packs = {seen.folder: seen for seen in server.observations.since() if isinstance(seen, PackLoaded)}
        pack = packs.get(job.pack.folder)
        if not (is_up and pack and pack.ok):
            error = pack.error if pack else None
            cause = session.shorten_paths(str(error or "server.log has ComfyUI's output"))
            raise Skipped(f"{ref} does not load in this lane: {cause}", _OTHER_REF)
        try:
            definitions = {node: each for node, each in server.api.get_object_info().items() if node in pack.nodes}
            yield RunningRelease(server, definitions, scripts_of(pack))
        except ServerError as failure:
            raise Skipped(f"with {ref}, ComfyUI fails: {failure.message}", _OTHER_REF) from None


def _add_dropped_packages(session: Session, release: JobPack, installed: dict[str, str]) -> None:
    """Install the packages that only the earlier release requires, unless that would change an installed package."""
    lines = all_requirements(PackSource(session.installed, release.files))
    dropped = [str(line.requirement) for line in lines if line.requirement and line.name not in installed]
    if dropped and not session.job.offline:
        kept = requirements_file([f"{name}=={version}" for name, version in installed.items()])
        session.target.uv(["install", *session.target.uv_options, "-c", kept, *dropped], session.installed)


def scripts_of(pack: PackLoaded) -> dict[str, bytes]:
    """Return the content of each script in a loaded pack's web folders."""
    files = (file for folder in pack.web.values() for file in Path(folder).rglob("*") if file.suffix in (".js", ".mjs"))
    return {str(file): file.read_bytes() for file in files if file.is_file()}


def _free_port() -> int:
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return int(unused.getsockname()[1])
