"""Pure functions that parse nvidia-smi's list of GPUs, and decide which of them a lane may use."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.settings.data import CudaBuild, pins

QUERY = ("--query-gpu=index,uuid,driver_version,compute_cap,mig.mode.current,name", "--format=csv,noheader")
ALL = "all"
_ROW = re.compile(r"^(\d+), (GPU-[\w-]+), (\d+[\d.]*), ([^,]+), ([^,]+), (.+?)\s*$", re.MULTILINE)
_SLICE = re.compile(r"^\s+MIG (\S+)\s+Device\s+(\d+): \(UUID: (MIG-[\w/-]+)\)", re.MULTILINE)
_PICK = re.compile(r"\d+(:\d+)?|(gpu|mig)-[0-9a-f-]+", re.ASCII)


@dataclass(frozen=True)
class Card:
    """One GPU, or one MIG slice of a GPU."""

    index: int
    uuid: str
    driver: str
    capability: float | None
    name: str
    is_divided: bool = False
    """Whether MIG is on, so that CUDA runs only on the card's slices."""
    slice: int | None = None

    @property
    def number(self) -> str:
        """The card's number as NVIDIA's toolkit writes it: `0`, or `0:1` for a slice."""
        return str(self.index) if self.slice is None else f"{self.index}:{self.slice}"

    def __str__(self) -> str:
        return f"GPU {self.number} ({self.name})"


def cards_in(listing: str) -> tuple[Card, ...]:
    """Return the cards in the output of nvidia-smi with the options `QUERY`."""
    return tuple(
        Card(int(index), uuid, driver, float(capability) if capability[0].isdigit() else None, name, mig == "Enabled")
        for index, uuid, driver, capability, mig, name in _ROW.findall(listing)
    )


def with_slices(cards: Sequence[Card], listing: str) -> tuple[Card, ...]:
    """Return the cards with each MIG card replaced by its slices. `listing` is the output of `nvidia-smi -L`."""
    found: list[Card] = []
    for card in cards:
        own = next((part for part in re.split(r"(?m)^(?=GPU )", listing) if f"(UUID: {card.uuid})" in part), "")
        slices = [
            replace(card, uuid=uuid, name=f"{card.name}, MIG {profile}", is_divided=False, slice=int(number))
            for profile, number, uuid in _SLICE.findall(own)
        ]
        found += slices or [card]
    return tuple(found)


def picks_in(text: str) -> tuple[str, ...]:
    """Parse the value of --gpus, which may also have Docker's form `"device=0,1"`."""
    picks = [pick.strip() for pick in text.strip(" \"'").lower().removeprefix("device=").split(",")]
    if picks != [ALL] and not all(map(_PICK.fullmatch, picks)):
        raise ConfigError(f"--gpus takes `all`, or indexes or UUIDs as `nvidia-smi -L` shows them; not '{text}'.")
    return tuple(dict.fromkeys(picks))


def picked(cards: Sequence[Card], picks: Sequence[str]) -> list[Card]:
    """Return the cards that --gpus names, or all cards if it names none."""
    if not picks or ALL in picks:
        return list(cards)
    chosen = set()
    for pick in picks:
        named = [card for card in cards if pick == card.number or card.uuid.lower().startswith(pick)]
        if len(named) != 1:
            raise BrokenError(
                f"--gpus {pick} does not name exactly one GPU. The engine has {', '.join(map(str, cards))}."
            )
        chosen.add(named[0])
    return [card for card in cards if card in chosen]


def usable(cards: Sequence[Card], build: CudaBuild, each: bool = False) -> list[Card]:
    """Return the cards that can run a CUDA build, or raise BrokenError if none can. With `each`, all of them must."""
    faults = {card: driver_fault(card, build) or card_fault(card, build) for card in cards}
    good = [card for card, fault in faults.items() if not fault]
    if not good or (each and len(good) < len(cards)):
        raise BrokenError(next(filter(None, faults.values())))
    return good


def driver_fault(card: Card, build: CudaBuild) -> str | None:
    """Return why a card's driver is too old for a CUDA build, or None if it is not."""
    if int(card.driver.partition(".")[0]) >= build.driver:
        return None
    return (
        f"The NVIDIA driver is {card.driver}, and CUDA {build.cuda} needs {build.driver} or later. "
        f"Update the driver{_or_older(card)}."
    )


def card_fault(card: Card, build: CudaBuild) -> str | None:
    """Return why a card's hardware or MIG mode can't run a CUDA build, or None if it can."""
    if card.is_divided:
        return f"{card} is in MIG mode, and a container sees no slice of it. Create one, or turn MIG off."
    if card.capability is None or card.capability >= build.capability:
        return None
    return (
        f"{card} has compute capability {card.capability}, and torch for CUDA {build.cuda} needs {build.capability} "
        f"or more. Use a newer card{_or_older(card) or ', or a CPU lane'}."
    )


def _or_older(card: Card) -> str:
    driver, capability = int(card.driver.partition(".")[0]), card.capability or 0
    fits = (b.cuda for b in pins().cuda_builds.values() if driver >= b.driver and capability >= b.capability)
    return next((f", or use a lane with CUDA {cuda} (`comfy-test lanes` lists them)" for cuda in fits), "")
