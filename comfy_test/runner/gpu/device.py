"""Checks a CUDA lane's GPU. This happens before any of the pack's code runs, so a failure is the machine's fault."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from comfy_test.errors import BrokenError
from comfy_test.model.base import Data
from comfy_test.model.workflow import Json
from comfy_test.runner.gpu.vram import Meter, NoNvmlError
from comfy_test.runner.process.events import Events
from comfy_test.runner.targets.base import Target

_CHECK = Path(__file__).with_name("kernel.py")
_CHECK_SECONDS = 300


class _Card(Data):
    name: str
    capability: str
    memory: int


@dataclass(frozen=True)
class Device:
    """A GPU on which a CUDA kernel has run, with the meter for its VRAM."""

    name: str
    memory: int
    """The total memory of the first GPU, in bytes."""
    meter: Meter | None
    no_meter: str | None = None
    """Why there is no meter, if there is none."""

    @property
    def hardware(self) -> dict[str, str]:
        """The GPU's name and its driver's version, as entries for the run's hardware record."""
        return {"cuda": self.name, **({"driver": self.meter.driver} if self.meter else {})}


def prove_device(cuda: str, target: Target, events: Events) -> Device:
    """Run a CUDA kernel with the pack's Python and return the GPU. Raise BrokenError if no kernel runs."""
    events.step("Checking that a CUDA kernel runs")
    child = target.start([target.python, str(_CHECK), cuda], Path.home(), "tool")
    code = child.wait(_CHECK_SECONDS)
    answer: Json = next((json.loads(line) for line in reversed(child.lines) if line.startswith('{"torch"')), {})
    if code != 0 or not answer.get("devices"):
        ended = f"gave no answer in {_CHECK_SECONDS} s" if code is None else f"ended with code {code}"
        cause = answer.get("fault") or " ".join([f"The check {ended}.", *child.lines[-1:]])
        raise BrokenError(f"No CUDA kernel runs in this lane. {cause}")
    card = _Card.model_validate(answer["devices"][0])
    events.step(f"CUDA {cuda} runs on {card.name}, with {card.memory / 2**30:.1f} GiB")
    try:
        return Device(card.name, card.memory, Meter())
    except NoNvmlError as error:
        return Device(card.name, card.memory, None, str(error))
