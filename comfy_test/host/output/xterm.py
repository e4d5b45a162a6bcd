"""Pictures of screens as xterm shows them, taken in a container."""

from __future__ import annotations

import json
import tarfile
import zlib
from collections.abc import Generator, Sequence
from contextlib import suppress

import requests
from docker import DockerClient
from PIL import Image

from comfy_test.errors import BrokenError
from comfy_test.executors.docker import CONFINED
from comfy_test.executors.engine import RUN, archive_from
from comfy_test.host.archive import Member, archive_of
from comfy_test.host.data import ROOT
from comfy_test.host.output.collect import received
from comfy_test.host.throwaway import throwaway
from comfy_test.report.install_video.escapes import escapes_for
from comfy_test.report.install_video.screen import BACKGROUND, COLUMNS, HEIGHT, ROWS, WIDTH, Screen

_DEADLINE_SECONDS = 180
_LIMITS = {**CONFINED, "init": True, "network_mode": "none", "pids_limit": 256, "mem_limit": "1g"}


def photographed(client: DockerClient, image: str, run_id: str, screens: Sequence[Screen]) -> Generator[Image.Image]:
    play = {
        "width": WIDTH,
        "height": HEIGHT,
        "columns": COLUMNS,
        "rows": ROWS + 1,
        "background": f"#{bytes(BACKGROUND).hex()}",
        "screens": [escapes_for(screen) for screen in screens],
    }
    inbox = [Member("terminal.py", ROOT / "dockerfiles/terminal.py"), Member("play.json", json.dumps(play).encode())]
    with throwaway(client, "terminal", image, ["python3", "-I", "/inbox/terminal.py"], _LIMITS, {RUN: run_id}) as name:
        with archive_of(inbox) as archive:
            client.api.put_archive(name, "/inbox", archive)
        _run(client, name)
        with received(archive_from(client, name, "/outbox")) as outbox:
            for number in range(len(screens)):
                yield _picture(outbox, number)


def _run(client: DockerClient, name: str) -> None:
    client.api.start(name)
    try:
        status = client.api.wait(name, timeout=_DEADLINE_SECONDS)["StatusCode"]
    except (requests.Timeout, requests.ConnectionError):  # Over a socket file, a timeout comes as the second.
        if not client.api.inspect_container(name)["State"]["Running"]:
            raise
        raise BrokenError(f"xterm did not finish in {_DEADLINE_SECONDS} s.") from None
    if status:
        last_words = " | ".join(client.api.logs(name, tail=3).decode(errors="replace").strip().splitlines())
        raise BrokenError(f"The terminal's container ended with status {status}: {last_words or 'it said nothing'}")


def _picture(outbox: tarfile.TarFile, number: int) -> Image.Image:
    with suppress(KeyError, ValueError, zlib.error):
        if packed := outbox.extractfile(f"outbox/{number}"):
            pixels = zlib.decompressobj().decompress(packed.read(), WIDTH * HEIGHT * 4)
            return Image.frombytes("RGB", (WIDTH, HEIGHT), pixels, "raw", "BGRX")
    raise BrokenError(f"xterm left no picture of screen {number}.")
