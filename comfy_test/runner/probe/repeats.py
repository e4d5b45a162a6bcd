"""Makes runs repeatable, and records for --repeat each node's inputs and outputs and the memory that stays in use."""

from __future__ import annotations

import ctypes
import gc
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from .channel import Channel, Record, place_of
from .digests import Digest
from .retained_memory import Holder, RetainedMemory
from .running import function_of, wrap


class Seeds:
    """Seeds the random generators of Python, NumPy and torch at the start of each prompt, once `seed` is set."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.seed: int | None = None

    @contextmanager
    def prompt(self, _: dict[str, Any]) -> Iterator[bool]:
        """Seed the generators before ComfyUI executes a prompt. Use it with `wrap`."""
        if self.seed is not None:
            with self._channel.observing():
                random.seed(self.seed)
                sys.modules["numpy"].random.seed(self.seed)
                sys.modules["torch"].manual_seed(self.seed)
        yield True


class Tracer:
    """Emits digests of each node's inputs and outputs, and finds the packs' variables that grow between runs."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._retained = channel, RetainedMemory(channel)
        self._on = False
        self._id, self._node = "", Record()
        self._begun: dict[str, Record] = {}
        self._held: dict[Holder, int] | None = None
        self._growing: dict[Holder, int] = {}
        """The variables that grew in the last run, with their sizes. Only these are measured after each node."""
        self._growers: dict[Holder, str] = {}

    def watch(self, execution: ModuleType, nodes: ModuleType) -> None:
        """Wrap ComfyUI's execution functions. The wrappers do nothing until tracing is switched on."""
        self._nodes = nodes
        wrap(execution, "execute", self._turn)
        wrap(execution, "get_output_data", self._call)
        if hasattr(execution, "get_output_from_returns"):
            wrap(execution, "get_output_from_returns", self._returns)

    def switch(self, on: bool) -> None:
        """Turn tracing on or off, and forget all earlier measurements."""
        self._on, self._begun, self._held, self._growing, self._growers = on, {}, None, {}, {}

    def settle(self) -> None:
        """Free all unused memory, so that the process's size is what it really keeps. Emit the variables that grew."""
        now = self._retained.all()
        before, self._held = now if self._held is None else self._held, now
        self._growing = {holder: size for holder, size in now.items() if size > before.get(holder, 0)}
        gc.collect()
        with suppress(OSError, AttributeError, TypeError):  # Only glibc has it.
            ctypes.CDLL(None).malloc_trim(0)
        grown = [
            {"file": h[0], "name": h[1], "size": size, "was": before.get(h, 0), "grown_by": self._growers.get(h)}
            for h, size in self._growing.items()
        ]
        self._channel.emit("settled", grown=grown)

    @contextmanager
    def _turn(self, arguments: dict[str, Any]) -> Iterator[bool]:
        if self._on:
            with self._channel.observing():
                self._id = arguments["current_item"]
                self._node = arguments["dynprompt"].get_node(self._id)
        yield True

    @contextmanager
    def _call(self, arguments: dict[str, Any]) -> Iterator[bool]:
        if self._on:
            with self._channel.observing():
                self._begun[self._id] = self._inputs(arguments["input_data_all"])
        yield True

    @contextmanager
    def _returns(self, arguments: dict[str, Any]) -> Iterator[bool]:
        if self._on and self._id in self._begun:
            with self._channel.observing():
                kind = self._node["class_type"]
                outputs = str(self._digest([_outputs_in(returned) for returned in arguments["return_values"]]))
                where = place_of(function_of(self._nodes.NODE_CLASS_MAPPINGS[kind]))
                inputs = self._begun.pop(self._id)
                self._channel.emit("node_traced", node_id=str(self._id), node=kind, outputs=outputs, **inputs, **where)
                sizes = self._retained.of(set(self._growing)) if self._growing else {}
                self._growers |= {holder: kind for holder, size in sizes.items() if size > self._growing[holder]}
                self._growing |= sizes
        yield True

    def _inputs(self, given: dict[str, list[Any]]) -> Record:
        """Return digests of a node's inputs. Hidden inputs are left out, as ComfyUI's cache ignores them too."""
        written = self._node["inputs"]
        digests = {name: self._digest(given[name]) for name in sorted(written) if name in given}
        links = {name: str(value[0]) for name, value in written.items() if type(value) is list and len(value) == 2}
        seeds = [name for name in digests if "seed" in name.lower()]
        changed = self._node.get("is_changed")
        answers = changed if type(changed) is list else [changed]
        return {
            "inputs": str(self._digest({name: str(digest) for name, digest in digests.items()})),
            "widgets": str(self._digest({name: str(digest) for name, digest in digests.items() if name not in links})),
            "unseen_from": [links[name] for name, digest in digests.items() if name in links and not digest.whole],
            # By convention, a negative seed asks for a random one.
            "seed": next((name for name in seeds if any(type(v) is int and v >= 0 for v in given[name])), None),
            "is_changed": str(self._digest(changed)),
            "always_changed": any(_never_equal(answer) for answer in answers),
        }

    def _digest(self, value: Any) -> Digest:
        return Digest(self._channel.comfyui, value)


def _outputs_in(returned: Any) -> tuple[Any, list[Any]]:
    """Return a node's output values and the texts that it shows. The runner compares the images that it shows."""
    if isinstance(returned, dict):
        result, ui = returned.get("result"), returned.get("ui")
    elif type(returned).__name__ == "NodeOutput":
        result, ui = returned.result, returned.ui if isinstance(returned.ui, dict) else getattr(returned.ui, "value", 0)
    else:
        result, ui = returned, None
    shown = ui.values() if isinstance(ui, dict) else [ui]
    items = (item for values in shown for item in (values if isinstance(values, list | tuple) else [values]))
    return result, [item for item in items if type(item) is str]


def _never_equal(answer: Any) -> bool:
    return type(answer) is object or (isinstance(answer, float) and answer != answer)
