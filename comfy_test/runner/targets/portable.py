"""The Python of the portable bundle, `python_embeded`. Its `._pth` file, and not a script's folder, makes sys.path."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from comfy_test.runner.targets.base import Target


class PortableTarget(Target):
    is_windows = True
    is_embedded = True
    python_options = ("-s",)
    # uv would build a source distribution in a venv, which pip can't make here.
    uv_options = ("--no-build",)

    @property
    def server_folder(self) -> Path:
        """That of the bundle's .bat files, so a path relative to ComfyUI's own leads nowhere."""
        return Path(self._job.places.comfyui).parent

    def server_command(self, arguments: Sequence[str]) -> list[str]:
        script, *rest = super().server_command(arguments)
        return [f"ComfyUI\\{script}", *rest, "--windows-standalone-build", "--disable-auto-launch"]
