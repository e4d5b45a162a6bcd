"""One thing that was looked at."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from comfy_test.errors import BrokenError, ConfigError


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "failed", "unchecked"]
    detail: str
    """For a failure, the cause and the fix."""
    cuda_only: bool = False


def tried(name: str, look: Callable[[], str]) -> Check:
    try:
        return Check(name, "ok", look())
    except (BrokenError, ConfigError) as error:
        return Check(name, "failed", str(error))
