"""The locks that give each CUDA lane GPUs that no other lane of this user has, in any process."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from docker import DockerClient
from filelock import FileLock, Timeout

from comfy_test.executors.base import Gpus
from comfy_test.executors.docker.engine import image_id
from comfy_test.host.images.debian import debian_image, debian_name
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.signals import stop_if_asked
from comfy_test.host.launchers.docker.gpu.cards import ALL, Card, picked, usable
from comfy_test.host.launchers.docker.gpu.passthrough import Passthrough, find_passthrough
from comfy_test.host.settings.sources import cache_folder

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Offer:
    """The groups of GPUs that a lane may use. The lane gets any one group."""

    passthrough: Passthrough
    groups: tuple[tuple[Card, ...], ...]


def offer_for(
    client: DockerClient, spec: ImageSpec, picks: Sequence[str], alone: bool, journal: Journal
) -> Offer | None:
    """Return the GPUs that a lane may use, or None for a CPU lane. Call this before any large image is built.

    A lane that runs `alone` gets all the GPUs that were picked.
    """
    if spec.cuda is None:
        return None
    journal.step("Looking for a GPU")
    passthrough = passthrough_for(client, spec, journal)
    cards = usable(picked(passthrough.cards, picks), spec.cuda, each=bool(picks) and ALL not in picks)
    return Offer(passthrough, (tuple(cards),) if picks and alone else tuple((card,) for card in cards))


def passthrough_for(client: DockerClient, spec: ImageSpec, journal: Journal) -> Passthrough:
    """Return the engine's GPUs. The Debian image is fetched if no image is there to run nvidia-smi in."""
    python, sources = spec.python_version, spec.sources
    return find_passthrough(client, any_image(client, spec), lambda: debian_image(client, python, sources, journal))


def any_image(client: DockerClient, spec: ImageSpec) -> str | None:
    """Return the id of an image on the engine that is known to run programs, or None."""
    ours = (image["Id"] for kind in ("base", "lane") for image in client.api.images(name=f"comfy-test/{kind}"))
    return image_id(client, debian_name(spec.python_version, spec.sources)) or next(ours, None)


@contextmanager
def reserve_gpus(offer: Offer | None, journal: Journal) -> Iterator[Gpus | None]:
    """Wait for a free group of GPUs, and hold it within the block. Yield None for a CPU lane."""
    if offer is None:
        yield None
        return
    waited = False
    while not stop_if_asked():
        for group in offer.groups:
            if held := _hold(group):
                with held:
                    journal.step(f"Using {', '.join(map(str, group))}, with driver {group[0].driver}")
                    yield offer.passthrough.of(group)
                return
        if not waited:
            waited = True
            journal.step("Waiting for a GPU that another lane has", kind="slow")
        time.sleep(_POLL_SECONDS)


def _hold(cards: Sequence[Card]) -> ExitStack | None:
    """Lock all of the cards, or lock none and return None."""
    with ExitStack() as held:
        try:
            for card in cards:
                held.enter_context(FileLock(cache_folder() / "locks" / card.uuid.replace("/", "-"), blocking=False))
        except Timeout:
            return None
        return held.pop_all()
