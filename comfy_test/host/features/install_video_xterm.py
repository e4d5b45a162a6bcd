"""Screenshots of the install log in a real xterm, and the image in which they are taken.

Only COMFY_TEST_INSTALL_VIDEO=x11 needs them.
"""

from __future__ import annotations

import io
import json
import tarfile
import zlib
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from itertools import chain

import requests
from docker import DockerClient
from PIL import Image

from comfy_test.errors import BrokenError
from comfy_test.executors.docker.engine import RUN, archive_from, image_id
from comfy_test.executors.docker.executor import CONFINED
from comfy_test.host.images.build import Builder
from comfy_test.host.images.catalogue import RECORD, ImageRecord
from comfy_test.host.images.debian import debian_image
from comfy_test.host.images.names import inspected
from comfy_test.host.images.stages import Stage, base_stage
from comfy_test.host.io.archive import Member, archive_of
from comfy_test.host.io.containers import temporary_container
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.output.collect import received
from comfy_test.host.settings.data import ROOT, pins
from comfy_test.host.settings.sources import Sources
from comfy_test.model.event import Entry, Step
from comfy_test.report.install_video.screen import BACKGROUND, COLUMNS, HEIGHT, ROWS, WIDTH, Screen, escapes_for

_DEADLINE_SECONDS = 180
_LIMITS = {**CONFINED, "init": True, "network_mode": "none", "pids_limit": 256, "mem_limit": "1g"}
_SIZE_GB = 0.15


def screenshots_of(client: DockerClient, image: str, run_id: str, screens: Iterable[Screen]) -> Generator[Image.Image]:
    """Show each screen in xterm, in a container, as soon as `screens` yields it. Then yield all the screenshots."""
    play = {
        "width": WIDTH,
        "height": HEIGHT,
        "columns": COLUMNS,
        "rows": ROWS + 1,
        "background": f"#{bytes(BACKGROUND).hex()}",
    }
    inbox = [Member("terminal.py", ROOT / "dockerfiles/terminal.py"), Member("play.json", json.dumps(play).encode())]
    with temporary_container(
        client, "terminal", image, ["python3", "-I", "/inbox/terminal.py"], _LIMITS, {RUN: run_id}
    ) as name:
        _send(client, name, inbox)
        client.api.start(name)
        for number, text in enumerate(chain(map(escapes_for, screens), [""])):
            _send(client, name, [Member(str(number), text.encode()), Member(f"{number}.sent", b"")])
        _wait(client, name)
        with received(archive_from(client, name, "/outbox")) as outbox:
            for shown in range(number):
                yield _picture(outbox, shown)


def _send(client: DockerClient, name: str, files: list[Member]) -> None:
    with archive_of(files) as archive:
        client.api.put_archive(name, "/inbox", archive)


def _wait(client: DockerClient, name: str) -> None:
    try:
        status = client.api.wait(name, timeout=_DEADLINE_SECONDS)["StatusCode"]
    except (requests.Timeout, requests.ConnectionError):  # Over a Unix socket, a timeout arrives as a ConnectionError.
        if not client.api.inspect_container(name)["State"]["Running"]:
            raise
        raise BrokenError(f"xterm did not finish in {_DEADLINE_SECONDS} s.") from None
    if status:
        last_lines = " | ".join(client.api.logs(name, tail=3).decode(errors="replace").strip().splitlines())
        raise BrokenError(f"The terminal's container ended with status {status}: {last_lines or 'it printed nothing'}")


def _picture(outbox: tarfile.TarFile, number: int) -> Image.Image:
    with suppress(KeyError, ValueError, zlib.error):
        if packed := outbox.extractfile(f"outbox/{number}"):
            pixels = zlib.decompressobj().decompress(packed.read(), WIDTH * HEIGHT * 4)
            return Image.frombytes("RGB", (WIDTH, HEIGHT), pixels, "raw", "BGRX")
    raise BrokenError(f"xterm left no picture of screen {number}.")


def terminal_stage(base_tag: str) -> Stage:
    """Return the image stage that adds xterm and an X server to a base image."""
    return Stage("terminal", base_tag, _SIZE_GB, settings=("debian_mirror",))


def printing_journal(say: Callable[[str], object]) -> Journal:
    """Return a journal that stores nothing, and passes the text of each step to `say`."""

    def print_step(entry: Entry) -> None:
        if isinstance(entry.event, Step):
            say(entry.event.text)

    return Journal(io.StringIO(), listeners=[print_step])


def terminal_image(client: DockerClient, lane_image: str | None, sources: Sources, journal: Journal) -> str:
    """Build the terminal image if it is missing, and return its tag.

    Its parent is the lane's own base image, if the run got far enough to have one.
    """
    if base := _base_of(client, lane_image):
        stages = [terminal_stage(base)]
    else:
        default = base_stage(debian_image(client, pins().python, sources, journal), sources)
        stages = [default, terminal_stage(default.tag)]
    Builder(client, sources, Git(sources), journal).ensure(stages)
    return stages[-1].tag


def _base_of(client: DockerClient, lane_image: str | None) -> str | None:
    if not (lane_image and image_id(client, lane_image)):
        return None
    base = ImageRecord.model_validate_json(inspected(client, lane_image).labels[RECORD]).base
    return base if image_id(client, base) else None
