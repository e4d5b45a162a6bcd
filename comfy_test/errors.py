"""Every error a user can see, with its exit code."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

EXIT_PASSED = 0
EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_BROKEN = 3
EXIT_INTERRUPTED = 130


class TestError(Exception):
    """The root of all errors. Custom hooks raise it, or a subclass, to fail their level."""

    __test__ = False  # Not a test class, whatever pytest makes of the name.
    exit_code = EXIT_FAILED

    def __init__(self, message: str, details: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return f"{self.message}\n{self.details}" if self.details else self.message


class ConfigError(TestError):
    """Wrong usage, or a wrong config. Nothing was run."""

    exit_code = EXIT_USAGE


class BrokenError(TestError):
    """The tool, engine, network or machine is at fault, so the run says nothing about the pack."""

    exit_code = EXIT_BROKEN


class SetupError(TestError):
    """The pack could not be installed."""


class ServerError(TestError):
    """ComfyUI did not answer, or answered with an error."""


class WorkflowError(TestError):
    """A workflow can't be read, or ComfyUI refused it."""


class VerificationError(TestError):
    """An expected node is not on the server."""


class TestTimeoutError(TestError):
    """A deadline passed."""


class DownloadError(TestError):
    """A file could not be fetched."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> ConfigError:
    """The error for a misspelt name, with the nearest right one."""
    by_folded = {option.casefold(): option for option in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    if nearest:
        advice = f"Did you mean '{by_folded[nearest[0]]}'?"
    elif by_folded:
        options = sorted(by_folded.values())
        advice = f"Choose from: {', '.join(options[:20])}{', ...' if len(options) > 20 else '.'}"
    else:
        advice = "There is none to choose from."
    return ConfigError(f"Unknown {kind} '{name}'. {advice}")
