"""The detection of network outages in the output of pip, uv, apt, git and Python, as opposed to wrong requests."""

from __future__ import annotations

import re

DISK_FULL = "No space left on device"
_SIGNS = re.compile(
    "|".join(
        (
            r"temporary failure (in name resolution|resolving)",
            r"could not resolve (host|proxy)",
            r"name or service not known",
            r"no address associated with hostname",
            r"failed to (resolve|lookup address) ?('|information)",
            r"dns error|no such host",
            r"connection (refused|timed out|reset)",
            r"connection (broken|aborted|interrupted)|incomplete[ -]?(read|download)|end of file before message length",
            r"network is unreachable|no route to host",
            r"(failed|could not|couldn't|unable|cannot) (to )?connect to",
            r"operation timed out|read timed out|network timeout",
            r"certificate verify failed|invalid peer certificate|ssl certificate problem",
            r"certificate verification failed",
            r"too many (429|5\d\d) error responses|http status server error|returned error: (429|5\d\d)",
        )
    ),
    re.IGNORECASE,
)
# A warning is ignored, because it is about an attempt that was then repeated.
_CUT = re.compile(
    r"^(?!\s*WARNING).*(?:error: incomplete-download|end of file before message length|IncompleteRead[(:]"
    r"|ContentTooShortError:).*",
    re.MULTILINE,
)


def cut_download_line(output: str) -> str | None:
    """Return the line about a download that stopped halfway, if any. Its server answered, so its URL was right."""
    return found[0].strip() if (found := _CUT.search(output)) else None


def outage_line(output: str) -> str | None:
    """Return the last line of `output` that reports an unreachable server, if there is one."""
    return next((line.strip() for line in reversed(output.splitlines()) if _SIGNS.search(line)), None)
