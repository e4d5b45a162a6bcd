"""Pictures of screens as xterm shows them, taken in a container."""

from __future__ import annotations

import json
import tarfile
import uuid
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress

import requests
from docker import DockerClient
from PIL import Image

from comfy_test.errors import BrokenError
from comfy_test.executors import janitor
from comfy_test.executors.docker import remove_container
from comfy_test.executors.engine import MANAGED, RUN
from comfy_test.host.archive import Member, archive_of
from comfy_test.host.data import ROOT
from comfy_test.host.output.collect import received
from comfy_test.host.signals import uninterrupted
from comfy_test.report.install_video.escapes import escapes_for
from comfy_test.report.install_video.screen import BACKGROUND, COLUMNS, HEIGHT, ROWS, WIDTH, Screen

_DEADLINE_SECONDS = 180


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
    with _container(client, image, run_id) as name:
        with archive_of(inbox) as archive:
            client.api.put_archive(name, "/inbox", archive)
        _run(client, name)
        with received(client.api.get_archive(name, "/outbox")[0]) as outbox:
            for number in range(len(screens)):
                yield _picture(outbox, number)


@contextmanager
def _container(client: DockerClient, image: str, run_id: str) -> Iterator[str]:
    name = f"comfy-test-{uuid.uuid4().hex[:12]}-terminal"
    limits = client.api.create_host_config(
        init=True,
        network_mode="none",
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        pids_limit=256,
        mem_limit="1g",
    )
    try:
        with uninterrupted():
            janitor.mind(name)
            client.api.create_container(
                image,
                ["python3", "-I", "/inbox/terminal.py"],
                name=name,
                labels={MANAGED: "true", RUN: run_id},
                host_config=limits,
                use_config_proxy=False,
            )
        yield name
    finally:
        with uninterrupted():
            remove_container(client, name)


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
