"""How long to wait between frames. A frame takes a tenth of a second of a core, which a workflow may need."""

from __future__ import annotations

import os
from pathlib import Path

FRAME_MS = 200
CROWDED_FRAME_MS = 1500

_SPARE_CORES = 0.2
_SHORTEST_LOOK_MS = 600


class Pace:
    def __init__(self, statistics: Path = Path("/proc/stat")) -> None:
        """Only Linux has that file. Elsewhere the film is never thinned."""
        self._statistics = statistics if statistics.exists() else None
        self._looked_ms, self._idle_ms = 0, _idle(statistics) if self._statistics else 0
        self._crowded = False

    def gap_at(self, ms: int) -> int:
        """`ms` counts from when this was made."""
        if self._statistics and ms - self._looked_ms >= _SHORTEST_LOOK_MS:
            idle = _idle(self._statistics)
            self._crowded = idle - self._idle_ms < _SPARE_CORES * (ms - self._looked_ms)
            self._looked_ms, self._idle_ms = ms, idle
        return CROWDED_FRAME_MS if self._crowded else FRAME_MS


def _idle(statistics: Path) -> float:
    """Milliseconds that the machine's cores have had nothing to run, added up."""
    idle, waiting_for_disk = map(int, statistics.read_bytes().split(maxsplit=6)[4:6])
    return (idle + waiting_for_disk) * 1000 / os.sysconf("SC_CLK_TCK")
