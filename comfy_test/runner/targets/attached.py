"""The Python of a server that was attached to. Nothing is run in it, and only what the server tells is known."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from comfy_test.model.lock import DirectSource
from comfy_test.runner.targets.base import Target


class AttachedTarget(Target):
    @cached_property
    def baseline(self) -> dict[str, Any]:
        assert self._job.attached is not None
        return {"python": self._job.attached.python, "scripts": self._job.attached.scripts}

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """For the hook."""
        return {**os.environ, **(extra or {}), **self._job.env}

    def packages(self) -> dict[str, str]:
        return dict(self._job.image_packages)

    def direct_sources(self) -> dict[str, DirectSource]:
        return {}

    def can_import(self, module: str) -> bool:
        """Not known, and so not held against the pack."""
        return True
