import io
import json
import os
import re
import time
import tracemalloc
from itertools import pairwise
from pathlib import Path

import av
import pytest
from PIL import Image, ImageChops, ImageStat
from rich.cells import cell_len

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.docker.engine import MANAGED, RUN, engine
from comfy_test.host.features import install_video, install_video_xterm
from comfy_test.host.features.install_video import Drafts, install_video_mode, make_install_video
from comfy_test.host.features.install_video_live import LiveRecordings
from comfy_test.host.features.install_video_xterm import terminal_image
from comfy_test.host.io.journal import Journal
from comfy_test.host.output.recording import run_and_record
from comfy_test.host.settings.sources import Sources
from comfy_test.model import event as ev
from comfy_test.report.install_video.log import InstallLog, Line
from comfy_test.report.install_video.paint import painted
from comfy_test.report.install_video.screen import BACKGROUND, COLUMNS, INK, ROWS, Row, Screen, escapes_for, screen_of
from comfy_test.report.install_video.storyboard import MOST_CHAPTERS, storyboard_of

ENDING = ("good", "passed")
HOSTILE = "\x1b[41m\x1b[2J\x1b]0;title\x07\x1b[13t\x9b2J\r\x08\x00\x7f\u202e"


def install(journal):
    journal.emit(ev.LevelStarted(level="install"), 1)
    journal.emit(ev.Step(text="install the nodepack", chapter=True), 2)
    journal.emit(ev.Log(text="$ pip install -r requirements.txt"), 2)
    journal.emit(ev.Log(text=f"Collecting {HOSTILE}\nInstalled", stream="stdout"), 3)
    journal.emit(ev.Step(text=f"peer {HOSTILE}", chapter=True), 600)
    journal.emit(ev.LevelEnded(level="install"), 600)


def raising(error):
    def steps(_):
        raise error

    return steps


def lane(folder, steps=install, listeners=(), **more):
    names = {"run_id": "install-video", "pack": "Pack", "lane": "linux-cpu", "platform": "linux"}
    start = ev.RunStarted(timestamp="2026-01-01T00:00:00+00:00", tool_version="1", levels=("install",), **names, **more)
    return run_and_record(folder / "linux-cpu", start, steps, [], listeners)


def make(run, mode="terminal", sources=None):
    said = []
    make_install_video(run, mode, sources or Sources(), said.append)
    return said


@pytest.mark.parametrize(("outcome", "drawings"), [("ran", 1), ("broken", 2)])
def test_the_video_is_drawn_during_the_boot_and_again_only_if_the_run_ends_otherwise(
    tmp_path, monkeypatch, outcome, drawings
):
    drawn = []
    monkeypatch.setattr(
        install_video, "_draw", lambda video, board: (drawn.append(board), video.write_text(str(board)))
    )

    def steps(journal):
        journal.step("Starting the lane")
        journal.emit(ev.LevelStarted(level="install"))
        journal.log("$ pip install six\nInstalled", "install")
        journal.emit(ev.LevelEnded(level="install", outcome=outcome))
        journal.emit(ev.LevelStarted(level="registration"))

    with Drafts() as drafts:
        run = lane(tmp_path, steps, [drafts])
        make_install_video(run, "terminal", Sources(), pytest.fail, drafts=drafts)

    assert len(drawn) == drawings
    assert ("the install passed" in (run.folder / "videos/install/driver.mp4").read_text()) is (outcome == "ran")


def video_of(run):
    return run.folder / "videos/install/driver.mp4"


def metadata_of(run):
    return json.loads(video_of(run).with_name("metadata.json").read_text("utf-8"))


def frames_of(run):
    with av.open(str(video_of(run))) as container:
        return {round(frame.time * 1000): frame.to_image() for frame in container.decode(video=0)}


def pixels_of(picture, colour):
    distance = ImageChops.difference(picture, Image.new("RGB", picture.size, colour))
    red, green, blue = distance.split()
    return sum(ImageChops.lighter(ImageChops.lighter(red, green), blue).histogram()[:50])


def difference(one, other):
    return ImageStat.Stat(ImageChops.difference(one, other).convert("L")).rms[0]


def last_rows(board):
    return [shot.screen.rows[-1].text for shot in board.shots]


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    run = lane(tmp_path_factory.mktemp("run"))
    assert make(run) == []
    return run


@pytest.fixture
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")


def test_the_file_is_one_that_browsers_stream(passed):
    with av.open(str(video_of(passed))) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 960, 540)
        assert container.duration / av.time_base == pytest.approx(metadata_of(passed)["duration_seconds"], abs=0.01)
    content = video_of(passed).read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    assert sorted(file.name for file in video_of(passed).parent.iterdir()) == ["driver.mp4", "metadata.json"]


def test_metadata(passed):
    metadata = metadata_of(passed)
    assert [metadata[key] for key in ("schema", "kind", "mp4", "status")] == [1, "install", "driver.mp4", "pass"]
    assert metadata["speedup"] == pytest.approx(599 / metadata["duration_seconds"], abs=0.1)
    assert [chapter["t"] for chapter in metadata["chapters"]] == [1, 2, 600]


def test_chapters_agree_in_the_mp4_the_metadata_and_on_screen(passed):
    with av.open(str(video_of(passed))) as container:
        marks = {each["metadata"]["title"]: float(each["start"] * each["time_base"]) for each in container.chapters()}
    chapters = {chapter["name"]: chapter["video_t"] for chapter in metadata_of(passed)["chapters"]}
    assert marks == chapters
    assert list(chapters)[:2] == ["INSTALL", "install the nodepack"]
    assert all(name.isprintable() for name in chapters)

    frames, title = frames_of(passed), (0, 0, 240, 28)
    bars = {name: next(painted([Screen(name, ())])).crop(title) for name in marks}
    for name, seconds in marks.items():
        shown = frames[round(seconds * 1000)].crop(title)
        assert min(bars, key=lambda candidate: difference(bars[candidate], shown)) == name


def test_frames_show_the_command_then_the_verdict(passed):
    first, *_, before_ending, _, last = frames_of(passed).values()
    assert pixels_of(first, INK["command"]) == 0
    assert pixels_of(last, INK["command"]) > 50
    assert pixels_of(before_ending, INK["good"]) == 0
    assert pixels_of(last, INK["good"]) > 50
    assert last.getpixel((900, 500)) == pytest.approx(BACKGROUND, abs=4)


def test_a_run_that_broke_before_any_image_has_a_video(tmp_path):
    run = lane(tmp_path, raising(BrokenError("No Docker engine answers.")))
    assert make(run) == []
    assert (metadata_of(run)["status"], metadata_of(run)["chapters"]) == ("fail", [])
    assert pixels_of([*frames_of(run).values()][-1], INK["bad"]) > 50


def test_the_video_covers_the_install_alone(tmp_path):
    def steps(journal):
        journal.emit(ev.LevelStarted(level="syntax"), 0)
        install(journal)
        journal.emit(ev.LevelStarted(level="registration"), 601)
        journal.emit(ev.Log(text="Traceback of a later level"), 602)

    run = lane(tmp_path, steps)
    assert make(run) == []
    assert [chapter["t"] for chapter in metadata_of(run)["chapters"]] == [1, 2, 600]
    assert (run.results.verdict, metadata_of(run)["status"]) == ("broken", "pass")


def test_a_command_is_typed_and_leaves_one_line():
    board = storyboard_of([Line(0, "command", "$ git clone it"), Line(0, "output", "done")], ENDING)
    assert last_rows(board)[:5] == ["$ _", "$ git_", "$ git cl_", "$ git clone_", "$ git clone it"]
    assert [row.text for row in board.shots[-1].screen.rows] == ["$ git clone it", "done", "passed"]


def test_a_silence_is_shortened_and_the_clock_shows_it():
    board = storyboard_of([Line(0, "output", "a"), Line(1, "output", "b"), Line(3600, "output", "c")], ENDING)
    assert [(shot.ms, shot.screen.bar[-5:]) for shot in board.shots[:3]] == [
        (0, "00:00"),
        (1000, "00:01"),
        (2500, "60:00"),
    ]


def test_a_flood_is_bounded_and_leaves_time_to_read_a_command():
    lines = [Line(number * 0.018, "output", f"line {number}") for number in range(200_000)]
    lines[100_000] = Line(1800, "command", "$ python install.py")
    board = storyboard_of(lines, ENDING)
    assert board.ms <= 60_000
    assert len(board.shots) < 200
    assert "$ python install.py" in last_rows(board)
    assert board.shots[-1].screen.rows[-2].text == "line 199999"


@pytest.mark.parametrize("kind", ["command", "chapter"])
def test_a_flood_of_commands_or_chapters_is_bounded(kind):
    board = storyboard_of([Line(number, kind, f"$ {number}") for number in range(20_000)], ENDING)
    assert board.ms <= 60_000
    assert len(board.shots) < 700
    assert len(board.chapters) == (MOST_CHAPTERS if kind == "chapter" else 0)
    assert all(one.ms < following.ms for one, following in pairwise(board.shots))


def test_the_log_is_not_held_in_memory(tmp_path):
    file = tmp_path / "install.jsonl"
    file.write_text('{"v": 1}\n' + (json.dumps({"t": 0, "s": "stdout", "m": "x" * 1500}) + "\n") * 3000)
    tracemalloc.start()
    try:
        storyboard_of(InstallLog(file), ENDING)
        assert tracemalloc.get_traced_memory()[1] < file.stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("character", ["x", "節"])
def test_long_lines_fold_within_the_screen(character):
    screen = screen_of(character * 500, 0, [Line(0, "output", character * 2000)] * 10)
    assert len(screen.rows) == ROWS
    assert max(cell_len(text) for text in [screen.bar, *(row.text for row in screen.rows)]) == COLUMNS
    assert screen.rows[-1].text.endswith("…")
    assert screen.bar.endswith(" 00:00")


def test_escapes_stay_text():
    screen = screen_of(HOSTILE, 0, [Line(0, "output", f"{HOSTILE}\ud800")])
    assert screen.rows == (Row("output", "^[[41m^[[2J^[]0;title^G^[[13t\ufffd2J^M^H^@^?\ufffd\ufffd"),)
    ours = r"\x1b\[(\?25l|\?7l|\d+;1H|38;2;[\d;]+m|2K)"
    assert re.sub(ours, "", escapes_for(screen)).isprintable()


@pytest.mark.parametrize(("value", "mode"), [("", "terminal"), (" X11 ", "x11"), ("off", "off")])
def test_the_mode(monkeypatch, value, mode):
    monkeypatch.setenv("COMFY_TEST_INSTALL_VIDEO", value)
    assert install_video_mode() == mode


def test_a_wrong_mode_names_the_nearest(monkeypatch):
    monkeypatch.setenv("COMFY_TEST_INSTALL_VIDEO", "termnal")
    with pytest.raises(ConfigError, match=r"COMFY_TEST_INSTALL_VIDEO.*'termnal'. Did you mean 'terminal'"):
        install_video_mode()


def test_off_makes_nothing(tmp_path):
    run = lane(tmp_path)
    assert make(run, "off") == []
    assert not (run.folder / "videos").exists()


@pytest.mark.parametrize(("content", "cause"), [('{"v": 2}\n', "has format 2"), ('{"v": 1}\n{"t"', "line 2")])
def test_a_log_that_cannot_be_read_costs_one_line(tmp_path, content, cause):
    run = lane(tmp_path)
    (run.folder / "install.jsonl").write_text(content)
    [line] = make(run)
    assert line.startswith("linux-cpu has no install video") and cause in line
    assert not (run.folder / "videos").exists()


def test_a_workflow_named_install_keeps_its_video(tmp_path):
    run = lane(tmp_path, workflows=("install",))
    video_of(run).parent.mkdir(parents=True)
    video_of(run).write_bytes(b"the canvas")
    [line] = make(run)
    assert "Rename the workflow" in line
    assert video_of(run).read_bytes() == b"the canvas"


def test_x11_without_an_engine_says_why_and_draws(tmp_path, no_engine):
    run = lane(tmp_path)
    [line] = make(run, "x11")
    assert "is drawn" in line and "No Docker engine answers" in line
    assert metadata_of(run)["mode"] == "terminal"


def test_x11_is_not_tried_after_an_interrupt(tmp_path, no_engine):
    run = lane(tmp_path, raising(KeyboardInterrupt()))
    assert make(run, "x11") == []
    assert metadata_of(run)["mode"] == "terminal"


@pytest.fixture
def sources():
    names = ("base_image", "debian_mirror", "package_index", "proxy", "ca_bundle")
    given = {name: os.environ.get(f"COMFY_TEST_{name.upper()}") for name in names}
    return Sources(**{**given, "ca_bundle": given["ca_bundle"] and Path(given["ca_bundle"])})


@pytest.mark.slow
def test_x11_records_xterm(tmp_path, passed, sources):
    run = lane(tmp_path)
    said = make(run, "x11", sources)
    assert metadata_of(run)["mode"] == "x11", said
    first, *_, last = frames_of(run).values()
    assert pixels_of(first, INK["command"]) == 0
    assert pixels_of(last, INK["command"]) > 50
    assert pixels_of(last, INK["good"]) > 50
    # The log's escapes would have wiped the command, and turned the screen red.
    assert last.getpixel((900, 500)) == pytest.approx(BACKGROUND, abs=4)
    assert difference(last, [*frames_of(passed).values()][-1]) > 5
    with engine() as client:
        assert client.containers.list(all=True, filters={"label": f"{RUN}=install-video"}) == []


@pytest.mark.slow
def test_x11_records_an_install_in_real_time(tmp_path, sources):
    def steps(journal):
        journal.emit(ev.ImagesChosen(image="lane", image_id="", comfyui_source="here"))
        journal.emit(ev.LevelStarted(level="install"))
        time.sleep(4)  # The drawn video would cut this silence to 1.5 s.
        journal.emit(ev.Log(text="$ pip install -r requirements.txt"))
        journal.emit(ev.LevelEnded(level="install"))

    with LiveRecordings(sources, print) as live:
        run = lane(tmp_path, steps, [live])
        make_install_video(run, "x11", sources, print, live)

    assert [metadata_of(run)[key] for key in ("mode", "live", "speedup")] == ["x11", True, 1]
    assert min(ms for ms, frame in frames_of(run).items() if pixels_of(frame, INK["command"]) > 50) >= 4000


@pytest.mark.slow
def test_each_picture_of_xterm_is_its_own_screen_drawn_whole(sources):
    kinds = ["good", "bad"] * 25
    screens = [Screen("", (Row(kind, "#" * COLUMNS),) * ROWS) for kind in kinds]
    with engine() as client:
        image = terminal_image(client, None, sources, Journal(io.StringIO()))
        pictures = install_video_xterm.screenshots_of(client, image, "install-video", screens)
        first, second = next(pictures), next(pictures)
        [container] = client.containers.list(all=True, filters={"label": f"{RUN}=install-video"})
        assert [picture.tobytes() for picture in pictures] == [first.tobytes(), second.tobytes()] * 24
    assert pixels_of(first.crop((940, 514, 950, 532)), INK["good"]) > 0  # The last column of the last row.
    assert pixels_of(second, INK["good"]) == 0
    assert container.labels[MANAGED] == "true"
    assert (container.attrs["Config"]["User"], container.attrs["HostConfig"]["NetworkMode"]) == ("1000:1000", "none")
