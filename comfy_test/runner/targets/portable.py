"""The target for ComfyUI's portable bundle for Windows."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from comfy_test.runner.targets.base import Target


class PortableTarget(Target):
    """The bundle's `python_embeded`, whose sys.path comes from its `._pth` file and not a script's folder."""

    is_windows = True
    is_embedded = True
    python_options = ("-s",)
    # uv would build a source distribution in a venv, which pip can't make here.
    uv_options = ("--no-build",)

    @property
    def server_folder(self) -> Path:
        """The folder of the bundle's .bat files. A path relative to ComfyUI's folder fails here."""
        return Path(self._job.places.comfyui).parent

    def server_command(self, arguments: Sequence[str]) -> list[str]:
        """Return ComfyUI's script and arguments as the bundle's .bat files give them."""
        script, *rest = super().server_command(arguments)
        return [f"ComfyUI\\{script}", *rest, "--windows-standalone-build", "--disable-auto-launch"]
