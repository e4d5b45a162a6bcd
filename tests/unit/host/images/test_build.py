"""The order in which stages are built, and the progress that is shown, with no engine."""

import io
import threading

import pytest

from comfy_test.cli.display.view import View
from comfy_test.errors import BrokenError
from comfy_test.host.images import build
from comfy_test.host.images.build import Builder
from comfy_test.host.images.stages import Stage
from comfy_test.host.io.journal import Estimate, Journal
from comfy_test.host.io.signals import stop_if_asked

BASE = Stage("base", "debian", 1)
TORCH, SIDECAR = Stage("torch", BASE.tag, 7), Stage("sidecar", BASE.tag, 1)
TIMEOUT_SECONDS = 30


@pytest.fixture
def ensure(monkeypatch, tmp_path):
    """A function that builds three stages, each with the function given for its kind, and returns what was shown."""
    images = {"debian"}
    monkeypatch.setattr("comfy_test.host.io.locks.cache_folder", lambda: tmp_path)
    monkeypatch.setattr(build, "image_id", lambda _, tag: tag if tag in images else None)
    monkeypatch.setattr(Builder, "_check_disk_space", lambda *_: None)

    def ensure(**work):
        def build_one(builder, stage, _, container):
            container.callback(work.get(f"remove_{stage.kind}", lambda: None))
            assert stage.parent in images
            builder._journal.log(f"output of {stage.kind}", "build")
            work.get(stage.kind, lambda: None)()
            images.add(stage.tag)

        monkeypatch.setattr(Builder, "_build_in_one_commit", build_one)
        journal = Journal(io.StringIO(), listeners=[View(shown := io.StringIO(), verbose=True)])
        Builder(None, None, None, journal).ensure([BASE, TORCH, SIDECAR])
        return [line.partition("]")[2].strip() for line in shown.getvalue().splitlines()]

    ensure.images = images
    return ensure


def fail():
    raise BrokenError("The stage failed.")


def test_the_sidecar_is_built_beside_the_lane_and_its_output_comes_last(ensure):
    both = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    shown = ensure(torch=both.wait, sidecar=both.wait)

    assert shown[0::3] == [
        f"Building the {kind} image ({n} of 3)" for n, kind in enumerate(["base", "torch", "sidecar"], 1)
    ]
    assert all(line.endswith(" left") for line in shown[1::3])
    assert shown[2::3] == ["output of base", "output of torch", "output of sidecar"]


def test_a_stages_container_is_removed_while_the_next_is_built_and_before_the_end(ensure):
    both, removed = threading.Barrier(2, timeout=TIMEOUT_SECONDS), []

    ensure(remove_base=both.wait, torch=both.wait, remove_torch=lambda: removed.append("torch"))

    assert removed == ["torch"]


def test_a_container_that_cannot_be_removed_is_reported(ensure):
    with pytest.raises(BrokenError, match="The stage failed"):
        ensure(remove_base=fail)


def test_a_sidecar_that_fails_is_reported_and_the_lane_is_kept(ensure):
    with pytest.raises(BrokenError, match="The stage failed"):
        ensure(sidecar=fail)

    assert TORCH.tag in ensure.images


def test_a_lane_that_fails_stops_the_sidecar(ensure):
    def work_until_stopped():
        for _ in range(TIMEOUT_SECONDS * 100):
            stop_if_asked()
            threading.Event().wait(0.01)

    with pytest.raises(BrokenError, match="The stage failed"):
        ensure(torch=fail, sidecar=work_until_stopped)

    assert SIDECAR.tag not in ensure.images


def test_the_time_left_counts_down_and_grows_when_a_step_overruns():
    estimate = Estimate(step=100, later=80)

    assert [round(estimate.left(spent)) for spent in (0, 60, 90, 180)] == [180, 120, 90, 180]


def test_a_terminal_has_a_bar_for_as_long_as_there_is_an_estimate(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    view = View(io.StringIO(), verbose=False)

    def screen():
        with view._console.capture() as captured:
            view._console.print(view._now())
        return captured.get()

    view.show_estimate(Estimate(step=3000, later=600))
    assert "min left" in screen()
    view.show_estimate(None)
    assert "left" not in screen()
