"""A run against a ComfyUI that is already running."""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import requests

from comfy_test.analysis.distributions import pack_key
from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.comfyui.recent_log import boot_lines, packs_in
from comfy_test.errors import BrokenError, ConfigError, ServerError
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.launchers.native.commands import python_of
from comfy_test.host.launchers.native.without_probe import without_probe
from comfy_test.host.launchers.native.workspace import Workspace
from comfy_test.host.models.folders import ModelIndex
from comfy_test.host.settings.sources import without_credentials
from comfy_test.model.finding import listed
from comfy_test.model.job import Attached

_NOT_INSTALLED = "the server was attached to, so nothing is installed"
_PACKAGES = {"torch": "pytorch_version", "comfyui-frontend-package": "required_frontend_version"}


def server_address(typed: str) -> str:
    """Return the URL for --server-url, which users may copy from ComfyUI's log or from a browser's address bar."""
    typed = typed.strip()
    with suppress(ValueError):
        url = urlsplit(typed if "://" in typed else f"http://{typed}")
        if url.scheme == "http" and url.hostname and url.port != 0 and not (url.username or url.path[1:]):
            host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(url.hostname, url.hostname)
            return f"http://{f'[{host}]' if ':' in host else host}:{url.port or 80}"
    raise ConfigError(
        "--server-url takes a plain address such as http://127.0.0.1:8188, with no TLS, login or path; "
        f"not '{without_credentials(typed)}'. Reach any other server through a tunnel."
    )


def attach(attempt: LaneAttempt, workspace: Workspace, url: str) -> None:
    """Run a lane's levels against the ComfyUI at `url`, and install nothing."""
    api, log_file = ComfyUIClient(url, seconds=60), str(attempt.resolver.request.logs / "server.log")
    try:
        stats, queue, scripts = api.get_system_stats(), api.get_queue(), api.get_scripts()
    except (ServerError, TypeError, ValueError) as error:
        cause = error.message if isinstance(error, ServerError) else "The server does not answer as ComfyUI does."
        raise BrokenError(f"There is no ComfyUI at {url}. {cause} Start it, or correct --server-url.") from None
    if any(queue.values()):
        raise BrokenError(f"The ComfyUI at {url} is running workflows. Wait for its queue to empty, and run again.")
    job, system = attempt.job(None, ModelIndex(), None), stats.get("system", {})
    if job.cuda and (kind := (stats.get("devices") or [{}])[0].get("type")) != "cuda":
        raise BrokenError(f"The ComfyUI at {url} runs on `{kind}`, so this lane would test nothing of CUDA.")
    installed = _installed(attempt, api, job.pack.folder, log_file)
    _compare(attempt, installed)
    attached = Attached(url=url, python=python_of(stats), scripts=tuple(scripts), log_file=log_file)
    job = job.model_copy(
        update={
            "target": "attached",
            "pack": job.pack.model_copy(update={"folder": installed.name}),
            "image_packages": {name: str(system[key]) for name, key in _PACKAGES.items() if system.get(key)},
            "skipped_levels": job.skipped_levels | {"install": _NOT_INSTALLED},
        }
    )
    job = without_probe(attempt, job, attached)
    workspace.run(job, Path(sys.executable), comfyui=installed.parent.parent, python=sys.executable)


def _installed(attempt: LaneAttempt, api: ComfyUIClient, expected: str, log_file: str) -> Path:
    """Return the path of the pack's folder on the server. Each way of installing gives the folder another name."""
    custom_nodes, modules = "ComfyUI/custom_nodes", []
    with suppress(requests.RequestException, LookupError, TypeError):
        custom_nodes = api.session.get(f"{api.base_url}/internal/folder_paths", timeout=60).json()["custom_nodes"][0]
    with suppress(ServerError):  # The registration level reports this error.
        modules = [str(node.get("python_module")) for node in api.get_object_info().values()]
    folders = (module.partition(".")[2] for module in modules if module.startswith("custom_nodes."))
    paths = {folder: f"{custom_nodes}/{folder}" for folder in folders}
    paths |= {folder: path for folder, (path, _) in packs_in(boot_lines(api, log_file)).items()}
    project = attempt.pack.source.pyproject.get("project")
    names = [attempt.pack.name, expected, *([str(project.get("name"))] if isinstance(project, dict) else [])]
    alike = [folder for folder in paths if pack_key(folder) in map(pack_key, names)]
    folder = next((name for name in (*names, *alike) if name in paths), expected)
    return Path(PurePosixPath(paths.get(folder, f"{custom_nodes}/{folder}").replace("\\", "/")))


def _compare(attempt: LaneAttempt, installed: Path) -> None:
    """Raise ConfigError if the server has other code, because the verdict is recorded for the named pack's commit."""

    def differs(file: str) -> bool:
        with suppress(OSError):  # The folder may be on another machine, and the registry leaves files out.
            return (installed / file).read_bytes().splitlines() != (attempt.pack.root / file).read_bytes().splitlines()
        return False

    if differing := [file for file in attempt.pack.source.files if file.endswith((".py", ".js")) and differs(file)]:
        raise ConfigError(
            f"The server has a different version of {listed(differing)}, in {installed}. "
            "Name that folder as the pack, or update it and restart ComfyUI."
        )
