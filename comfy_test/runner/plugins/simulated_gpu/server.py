"""Moves a ComfyUI that started with `--cpu` to the simulated device, and records what packs leave on that device.

ComfyUI has imported its own modules by now, so it uses no pinned memory, no streams and no kernels of its own.
"""

from __future__ import annotations

import functools
import gc
import inspect
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import cuda_api, mode
from .marks import Origin, described, mark_of, on_device, origins, state, torch
from .protocol import RECORD, SETTINGS

_FOLDER = Path(__file__).parent
_KEYS = {"IMAGE": None, "MASK": None, "LATENT": "samples", "AUDIO": "waveform"}
"""The types that ComfyUI's own nodes return on the CPU, each with the key of its tensor if it is a dict."""


def install() -> None:
    """Switch the simulation on, for the packs that load later and for every later prompt."""
    cuda_api.switch_on()
    sys.modules["server"].PromptServer.instance.loop.call_soon_threadsafe(mode.enter)
    state.packs = f"{_FOLDER.parent}{os.sep}"
    management: Any = sys.modules["comfy.model_management"]
    execution = sys.modules["execution"]
    management.cpu_state, management.vram_state = management.CPUState.GPU, management.VRAMState.NORMAL_VRAM
    management.args.cpu = False
    watcher = _Watcher(management.args)
    _before(execution.PromptExecutor, "execute", watcher.before_prompt)
    _before(execution, "execute", watcher.before_node)
    _before(execution, "get_output_data", watcher.before_call)
    _before(execution, "merge_result_data", watcher.check_results)


def _before(owner: Any, name: str, observe: Callable[[dict[str, Any]], None]) -> None:
    """Patch a function so that `observe` first gets each call's arguments by name. The function may be async."""
    original = getattr(owner, name)
    signature = inspect.signature(original)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        observe(signature.bind(*args, **kwargs).arguments)
        return original(*args, **kwargs)

    setattr(owner, name, wrapped)


def _record(kind: str, **fields: Any) -> None:
    with (_FOLDER / RECORD).open("a", encoding="utf-8") as file:
        file.write(json.dumps({"kind": kind, **fields}) + "\n")


def _tensor_of(kind: Any, value: Any) -> Any:
    """Return the tensor in a value of one of ComfyUI's own types, or None."""
    name = str.__str__(kind) if isinstance(kind, str) else None  # A wildcard type claims to equal any other.
    if name not in _KEYS:
        return None
    tensor = value.get(_KEYS[name]) if type(value) is dict else value
    return tensor if type(tensor) is torch.Tensor else None


class _Watcher:
    """Follows ComfyUI's executor, and records the tensors that the packs' nodes return or keep on the device."""

    def __init__(self, arguments: Any) -> None:
        self._arguments = arguments
        self._node_id = ""
        self._got_device_input: dict[str, bool] = {}
        """For each of the packs' nodes that has begun, whether one of its inputs was on the device."""

    def before_prompt(self, _: dict[str, Any]) -> None:
        mode.enter()
        state.limit = None
        self._got_device_input.clear()
        file = _FOLDER / SETTINGS
        settings = json.loads(file.read_bytes()) if file.exists() else {}
        self._arguments.gpu_only = settings.get("gpu_only", False)
        if settings.get("counts_kept"):
            gc.collect()
            for each in list(origins):
                tensor = described(each.dtype, each.shape, True)
                _record("kept", node=each.node, file=each.file, line=each.line, tensor=tensor, size=each.size)

    def before_node(self, arguments: dict[str, Any]) -> None:
        self._node_id = arguments["current_item"]
        state.node = arguments["dynprompt"].get_node(self._node_id)["class_type"]

    def before_call(self, arguments: dict[str, Any]) -> None:
        cls, inputs = sys.modules["nodes"].NODE_CLASS_MAPPINGS[state.node], arguments["input_data_all"]
        if not str(getattr(cls, "RELATIVE_PYTHON_MODULE", "")).startswith("custom_nodes"):
            return
        if self._arguments.gpu_only:
            for group in cls.INPUT_TYPES().values():
                for name in group.keys() & inputs.keys():
                    inputs[name] = [_on_the_device(group[name][0], value) for value in inputs[name]]
        tensors = (_tensor_of(kind, value) for values in inputs.values() for value in values for kind in _KEYS)
        self._got_device_input[self._node_id] = any(each is not None and on_device(each) for each in tensors)

    def check_results(self, arguments: dict[str, Any]) -> None:
        if self._arguments.gpu_only or self._got_device_input.get(self._node_id, True):
            return
        kinds = list(sys.modules["nodes"].NODE_CLASS_MAPPINGS[state.node].RETURN_TYPES)
        for result in (each for each in arguments["results"] if isinstance(each, (list, tuple))):
            for slot, (kind, output) in enumerate(zip(kinds, result, strict=False)):
                for value in output[:1] if type(output) is list else [output]:
                    if (tensor := _tensor_of(kind, value)) is not None and (mark := mark_of(tensor)):
                        place = {"file": mark.file, "line": mark.line} if isinstance(mark, Origin) else {}
                        what = f"output {slot} ({kind})"
                        tensor = described(tensor.dtype, tensor.shape, True)
                        _record("output", node=state.node, node_id=self._node_id, output=what, tensor=tensor, **place)


def _on_the_device(kind: Any, value: Any) -> Any:
    if (tensor := _tensor_of(kind, value)) is None or kind == "AUDIO":
        return value
    moved = tensor.to("cuda")
    return value | {"samples": moved} if type(value) is dict else moved
