"""Every error that a user can see, with its exit code."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

EXIT_PASSED = 0
EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_BROKEN = 3
EXIT_INTERRUPTED = 130


class TestError(Exception):
    """The base class of all errors. A custom hook raises it, or a subclass, to fail its level."""

    __test__ = False  # This stops pytest from collecting the class because of its name.
    exit_code = EXIT_FAILED

    def __init__(self, message: str, details: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return f"{self.message}\n{self.details}" if self.details else self.message


class ConfigError(TestError):
    """The usage or the config is wrong, so nothing was run."""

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
    """Return the error for a misspelt name, which suggests the nearest known name."""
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
