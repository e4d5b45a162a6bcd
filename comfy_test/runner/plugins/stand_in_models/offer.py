"""The files through which the runner and the plugin talk, and the way in which the plugin wraps ComfyUI's code."""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

OFFER, RECORD = "offer.json", "caps.jsonl"
_FOLDER = Path(__file__).parent
PACKS = f"{_FOLDER.parent}{os.sep}"
offer_of_the_prompt: ContextVar[Any] = ContextVar("offer", default=None)
"""In the thread that runs prompts, the offer as it was when the prompt began."""


class NoStandInError(Exception):
    """Raised when a stand-in can't do what is asked of it. The message can follow the word "needs"."""


def offer() -> Any:
    """Return the runner's current `Offer` as JSON, or an empty dict if there is none."""
    if (known := offer_of_the_prompt.get()) is not None:
        return known
    try:
        return json.loads((_FOLDER / OFFER).read_bytes())
    except FileNotFoundError:
        return {}


def record_cap(kind: str, text: str) -> None:
    """Tell the runner that a number was lowered. `kind` is `steps` or `size`."""
    with (_FOLDER / RECORD).open("a", encoding="utf-8") as file:
        file.write(json.dumps([kind, text]) + "\n")


def wrapped(original: Any, around: Callable[..., Any]) -> Any:
    """Return a function that calls `around` with the original function and its own arguments."""
    return functools.wraps(original)(lambda *arguments, **named: around(original, *arguments, **named))


def wrap(target: str, around: Callable[..., Any]) -> None:
    """Wrap a function or a method, such as `comfy.sd:VAE.__init__`, also where ComfyUI or a pack has imported it."""
    module, _, path = target.partition(":")
    owner_name, _, name = path.rpartition(".")
    owner = resolve_name(f"{module}:{owner_name}")
    original = getattr(owner, name)
    setattr(owner, name, new := wrapped(original, around))
    for each in () if owner_name else list(sys.modules.values()):
        if (names := getattr(each, "__dict__", {})).get(name) is original:
            names[name] = new


def callers() -> list[Any]:
    """Return the code objects of the current stack, innermost first, without those of this plugin."""
    frame, codes = sys._getframe().f_back, []
    while frame:
        codes.append(frame.f_code)
        frame = frame.f_back
    return [code for code in codes if not code.co_filename.startswith(f"{_FOLDER}{os.sep}")]
