import os

import pytest

from comfy_test.sidecar.recorder import BUSY_FRAME_MS, FRAME_MS, FrameRate


@pytest.mark.parametrize(
    ("idle_cores", "gaps"), [(1, [FRAME_MS] * 3), (0.05, [FRAME_MS, BUSY_FRAME_MS, BUSY_FRAME_MS])]
)
def test_the_film_thins_only_while_no_core_is_spare_and_never_at_its_start(tmp_path, idle_cores, gaps):
    def statistics_at(ms):
        ticks = round(idle_cores * ms / 1000 * os.sysconf("SC_CLK_TCK"))
        (tmp_path / "stat").write_text(f"cpu  {ms} 0 {ms} {ticks} 0 0 0 0 0 0\ncpu0 1 1 1 1 1\n")
        return ms

    statistics_at(0)
    pace = FrameRate(tmp_path / "stat")

    assert [pace.interval_at(statistics_at(ms)) for ms in (400, 1000, 2500)] == gaps


def test_a_system_that_keeps_no_such_statistics_films_at_the_full_rate(tmp_path):
    assert FrameRate(tmp_path / "absent").interval_at(5000) == FRAME_MS
