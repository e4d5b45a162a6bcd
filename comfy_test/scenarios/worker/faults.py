"""What an exception, and the flags so far, make of an attempt."""

from __future__ import annotations

from collections.abc import Sequence

import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError

from comfy_test.scenarios.model.pack import BUILT_IN_FLAGS
from comfy_test.scenarios.model.run import RaisedFlag, Status
from comfy_test.scenarios.worker.line import described

_LONGEST_DETAIL = 1000


class CannotGoOn(BaseException):
    """A robot flag has been raised. Like pytest's own outcomes, it passes through `except Exception`."""


def built_in(name: str, detail: str) -> RaisedFlag:
    return RaisedFlag(name=name, kind=BUILT_IN_FLAGS[name].kind, detail=detail[:_LONGEST_DETAIL])


def flag_for(error: BaseException) -> RaisedFlag | None:
    if isinstance(error, CannotGoOn | pytest.skip.Exception):
        return None
    if isinstance(error, pytest.FixtureLookupError):
        return built_in("test-error", f"There is no fixture '{error.argname}'.")
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return built_in("assertion", described(error))
    return built_in("timeout" if isinstance(error, PlaywrightTimeoutError) else "test-error", described(error))


def verdict_of(flags: Sequence[RaisedFlag], skipped: str | None) -> tuple[Status, str | None]:
    """A fault that was seen counts, even if the test broke afterwards."""
    kinds: dict[str, Status] = {"finding": "failed", "robot": "broken"}
    for kind, status in kinds.items():
        if flag := next((flag for flag in flags if flag.kind == kind), None):
            return status, ": ".join([flag.name, *flag.detail.splitlines()[:1]])
    return ("passed", None) if skipped is None else ("skipped", skipped)
