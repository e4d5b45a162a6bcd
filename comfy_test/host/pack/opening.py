"""The pack that a request names."""

from __future__ import annotations

from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.git import Git
from comfy_test.host.pack.checkout import Checkout, clone, name_in, open_folder, url_of
from comfy_test.host.request import Request
from comfy_test.host.settings import workspaces_folder


def open_pack(request: Request, scratch: Path, git: Git) -> Checkout:
    folder = Path(request.pack or ".").expanduser()
    if not folder.is_dir():
        if (url := url_of(request.pack)) is None:
            raise ConfigError(f"'{request.pack}' is not a folder, an owner/repo on GitHub or a git URL.")
        folder = scratch / "pack" / name_in(url)
        clone(url, folder, git, request.branch, request.trust, named_by_user=True)
    if not any(path.suffix == ".py" or path.name == "pyproject.toml" for path in folder.iterdir()):
        raise ConfigError(f"{folder.resolve()} is not a node pack: it has no __init__.py. Name the pack's own folder.")
    return open_folder(folder, git, [request.logs.resolve(), workspaces_folder().resolve()], request.max_pack_bytes)
