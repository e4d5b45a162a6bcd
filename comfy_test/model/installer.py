"""What the host and the runner must agree on about installing, so that a dependency layer holds what a run would."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

UV_LIKE_PIP = {"UV_NO_CONFIG": "1", "UV_INDEX_STRATEGY": "unsafe-best-match", "UV_HTTP_RETRIES": "1", "UV_NO_WRAP": "1"}
RECORDS = "*.*-info"
"""The folders in site-packages that say what is installed."""


def versions_in(records: Iterable[str]) -> dict[str, str]:
    named = (stem.split("-")[:2] for record in records if "-" in (stem := PurePosixPath(record).stem))
    return dict(sorted((str(canonicalize_name(name)), version) for name, version in named))
