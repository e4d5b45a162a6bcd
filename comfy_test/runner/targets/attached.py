"""The target for a server that the runner did not start."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from comfy_test.model.lock import DirectSource
from comfy_test.runner.targets.base import Target


class AttachedTarget(Target):
    """The Python of an attached server. Nothing is run in it, and only what the server reports is known."""

    @cached_property
    def baseline(self) -> dict[str, Any]:
        """The server's Python version and scripts, as the job gives them."""
        assert self._job.attached is not None
        return {"python": self._job.attached.python, "scripts": self._job.attached.scripts}

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return the runner's own environment with the job's variables, for the pack's hook."""
        return {**os.environ, **(extra or {}), **self._job.env}

    def packages(self) -> dict[str, str]:
        """Return the packages that the job lists for the server."""
        return dict(self._job.image_packages)

    def direct_sources(self) -> dict[str, DirectSource]:
        """Return nothing, because the server does not say where its packages came from."""
        return {}

    def can_import(self, module: str) -> bool:
        """Return True, because the answer is not known and must not count against the pack."""
        return True
