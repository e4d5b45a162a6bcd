"""Finds changes to the state that a pack shares with ComfyUI and every other pack, such as torch's default dtype."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .channel import Channel, Record, place_of

_LIBRARIES = (
    *("torch", "torch.jit", "torch.cuda", "torch.nn", "torch.nn.functional", "safetensors.torch", "numpy"),
    *("PIL.Image", "builtins", "json", "subprocess", "ssl", "requests"),
)
_TORCH_CLASSES = ("Module", "Linear", "Conv2d", "LayerNorm", "GroupNorm")
_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HF_HOME", "HF_HUB_CACHE", "HF_ENDPOINT", "HF_HUB_OFFLINE", "HTTPS_PROXY")
_COMFYUI_FOLDERS = ("output", "input", "temp", "user")


class _Setting(NamedTuple):
    label: str
    pattern: str
    """What a line of source looks like that changes the setting. It shows that the pack did, and not a library."""
    read: Callable[[], object]


def _settings() -> Iterator[_Setting]:
    torch, folders = sys.modules["torch"], sys.modules["folder_paths"]
    logging, ssl = sys.modules["logging"], sys.modules["ssl"]
    yield _Setting("the working folder", r"chdir\(", os.getcwd)
    yield _Setting("torch's default dtype", r"set_default_(dtype|tensor_type)\(", torch.get_default_dtype)
    yield _Setting("torch's default device", r"set_default_(device|tensor_type)\(", lambda: torch.empty(0).device)
    yield _Setting("torch's autocast", r"autocast.*__enter__|set_autocast", lambda: torch.is_autocast_enabled("cpu"))
    deterministic = torch.are_deterministic_algorithms_enabled
    yield _Setting("torch's use of deterministic algorithms", r"use_deterministic_algorithms\(", deterministic)
    yield _Setting("whether cuDNN is enabled", r"cudnn\.enabled *=", lambda: torch.backends.cudnn.enabled)
    yield _Setting("NumPy's handling of errors", r"seterr\(", sys.modules["numpy"].geterr)
    yield _Setting("the level of ComfyUI's log", r"setLevel\(|basicConfig\(", lambda: logging.root.level)
    yield _Setting("the level that the log drops", r"logging\.disable\(", lambda: logging.root.manager.disable)
    yield _Setting("the class of sys.stdout", r"sys\.stdout *=", lambda: type(sys.stdout).__name__)
    https = "_create_default_https_context"
    yield _Setting("how HTTPS certificates are checked", rf"{https} *=", lambda: getattr(ssl, https).__name__)
    yield _Setting("the time limit of sockets", r"setdefaulttimeout\(", sys.modules["socket"].getdefaulttimeout)
    vram = sys.modules["comfy.model_management"]
    yield _Setting("ComfyUI's VRAM mode", r"vram_state *=[^=]", lambda: vram.vram_state.name)
    for name in _VARIABLES:
        yield _Setting(f"the variable {name}", name, lambda name=name: os.environ.get(name))  # type: ignore[misc]
    for name in _COMFYUI_FOLDERS:
        pattern = rf"set_{name}_directory\(|folder_paths\.{name}_directory *=[^=]"
        yield _Setting(f"ComfyUI's {name} folder", pattern, getattr(folders, f"get_{name}_directory"))


def _lists() -> dict[str, tuple[str, set[str]]]:
    """Return the lists that a pack may add to, but must not take from, each with the pattern of a line that does."""
    samplers, folders = sys.modules["comfy.samplers"].KSampler, sys.modules["folder_paths"].folder_names_and_paths
    return {
        "ComfyUI's samplers": ("SAMPLER(S|_NAMES)", set(samplers.SAMPLERS)),
        "ComfyUI's schedulers": ("SCHEDULER(S|_NAMES)", set(samplers.SCHEDULERS)),
        **{
            f"the folders of `{name}` models": (r"folder_names_and_paths\[.*\] *=[^=]", set(map(str, entry[0])))
            for name, entry in folders.items()
        },
    }


class SharedState:
    """A snapshot of the shared state, which later says what has changed since."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._values, self._lists = _values(), _guarded(_lists) or {}
        owners = {name: sys.modules.get(name) for name in _LIBRARIES} | {"torch.Tensor": sys.modules["torch"].Tensor}
        owners |= {f"torch.nn.{name}": getattr(sys.modules["torch"].nn, name) for name in _TORCH_CLASSES}
        self._code = [(name, owner, dict(vars(owner))) for name, owner in owners.items() if owner]

    def changes(self) -> Iterator[Record]:
        """Yield the fields of a `StateChange` for each change since the snapshot."""
        for label, (pattern, now) in _values().items():
            if (before := self._values.get(label, (pattern, now))[1]) != now:
                yield {"text": f"changes {label} from {before} to {now}", "pattern": pattern}
        for label, (pattern, entries) in (_guarded(_lists) or {}).items():
            if gone := sorted(self._lists.get(label, ("", set()))[1] - entries):
                yield {"text": f"removes {gone[0]} from {label}", "pattern": pattern}
        for name, owner, members in self._code:
            for key, value in list(vars(owner).items()):
                if members.get(key, value) is not value and (place := self._place_in_a_pack(value)):
                    yield {"text": f"replaces {name}.{key}", **place}

    def _place_in_a_pack(self, value: Any) -> Record:
        place = place_of(value)
        return place if self._channel.in_a_pack(place.get("file", "")) else {}


def _values() -> dict[str, tuple[str, str]]:
    return {each.label: (each.pattern, str(_guarded(each.read))) for each in _guarded(lambda: [*_settings()]) or ()}


def _guarded(read: Callable[[], Any]) -> Any:
    with suppress(Exception):  # Another ComfyUI or torch may lack the name, and a pack may have broken it.
        return read()
