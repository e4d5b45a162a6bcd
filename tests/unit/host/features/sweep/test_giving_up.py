"""A sweep finds a general problem once, and stops. A pack's own problem stops nothing."""

import html

from tests.unit.host.features.sweep.scripted import packs_in
from tests.unit.host.samples import write

NO_BOOT = "The lane image can't be built, as ComfyUI itself doesn't boot."


def many(folder, count):
    return packs_in(folder, {f"p{number:02}": "" for number in range(count)})


def test_images_that_cannot_be_had_are_tried_once_and_no_lane_starts(sweep, launcher, tmp_path):
    launcher.trial_fault = lambda _: NO_BOOT

    done = sweep(*(packs := many(tmp_path, 6)), "-j", 3)

    assert (done.code, launcher.trials, launcher.ran) == (3, 1, [])
    assert f"The sweep gave up. {NO_BOOT}" in done.err and "6 not run" in done.err
    assert NO_BOOT in html.unescape((done.folder / "index.html").read_text())
    launcher.trial_fault = None
    again = sweep(*packs, "--resume")
    assert (again.code, again.folder, "gave up" in again.err) == (0, done.folder, False)


def test_an_image_that_only_some_packs_ask_for_is_tried_once_and_breaks_only_those(sweep, launcher, tmp_path):
    packs = many(tmp_path, 8)
    for pack in packs[:6]:
        write(pack, {"comfy-test.toml": '[test]\npython_version = "3.10"\n'})
    launcher.trial_fault = lambda spec: spec.python == "3.10" and "There is no such image."

    done = sweep(*packs)

    assert ([verdict for _, verdict in done.verdicts], launcher.trials) == (["broken"] * 6 + ["passed"] * 2, 2)


def test_five_lanes_in_a_row_that_break_alike_stop_the_sweep_and_resume_gets_past_them(sweep, launcher, tmp_path):
    packs = many(tmp_path, 9)
    launcher.outage = {pack.name for pack in packs[1:7]}

    done = sweep(*packs)

    assert (done.code, len(launcher.ran)) == (3, 6)
    assert "5 lanes in a row broke for the same cause. The node 6 was lost." in done.err
    assert "6 broken, 3 passed" in sweep(*packs, "--resume").err


def test_broken_lanes_between_sound_ones_and_packs_that_do_not_exist_stop_nothing(sweep, launcher, tmp_path):
    packs = many(tmp_path, 12)
    launcher.outage = {pack.name for pack in packs[::2]}

    done = sweep(*(f"file://{tmp_path}/absent-{number}" for number in range(6)), *packs, "-j", 4)

    assert "18 lanes: 12 broken, 6 passed" in done.err and "gave up" not in done.err


def test_what_the_trial_finds_is_said_once_and_stays_on_the_page(cli, sweep, launcher, tmp_path):
    launcher.notes = ("No policy is enforced.",)

    done = sweep(*many(tmp_path, 3))
    cli("report", done.folder, "--no-open")

    assert (done.code, launcher.trials, done.err.count("No policy is enforced.")) == (0, 1, 1)
    assert (done.folder / "index.html").read_text().count("No policy is enforced.") == 1
