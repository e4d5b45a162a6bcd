"""How long to wait between frames. A frame takes a tenth of a second of a core, which a workflow may need."""

from __future__ import annotations

import os
from pathlib import Path

FRAME_MS = 200
CROWDED_FRAME_MS = 1500

_ALWAYS_FULL_RATE_MS = 2000
"""A short workflow is all start and end, and loses little."""
_SPARE_CORES = 0.2
_SHORTEST_LOOK_MS = 1000


class Pace:
    def __init__(self, statistics: Path = Path("/proc/stat")) -> None:
        self._statistics = statistics
        self._looked_ms, self._idle_ms = 0, self._idle()
        self._crowded = False

    def gap_at(self, ms: int) -> int:
        """`ms` counts from when this was made."""
        if ms - self._looked_ms >= _SHORTEST_LOOK_MS:
            idle = self._idle()
            self._crowded = idle - self._idle_ms < _SPARE_CORES * (ms - self._looked_ms)
            self._looked_ms, self._idle_ms = ms, idle
        return CROWDED_FRAME_MS if self._crowded and ms >= _ALWAYS_FULL_RATE_MS else FRAME_MS

    def _idle(self) -> float:
        """Milliseconds that the machine's cores have had nothing to run, added up."""
        idle, waiting_for_disk = map(int, self._statistics.read_bytes().split(maxsplit=6)[4:6])
        return (idle + waiting_for_disk) * 1000 / os.sysconf("SC_CLK_TCK")
