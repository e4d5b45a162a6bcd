"""The fixture `comfyui`, which runs nodes and workflows with ComfyUI's own executor, under the probe's checks."""

from __future__ import annotations

import asyncio
import copy
import inspect
import json
import os
import random
import runpy
import sys
import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

from comfy_test.runner.levels.pytest.inside.imports import prefer_comfyui
from comfy_test.runner.plugins.stand_in_models.offer import OFFER
from comfy_test.runner.probe.channel import Channel, Record
from comfy_test.runner.probe.leftovers import Leftovers
from comfy_test.runner.probe.loading import load_first
from comfy_test.runner.probe.running import watch_running

Json = dict[str, Any]
_GIVEN, _GIVEN_LIST, _TARGET = "ComfyTestValue", "ComfyTestValues", "1"
_EMPTY_VALUES = {"INT": 0, "FLOAT": 0.0, "STRING": "", "BOOLEAN": False}


@dataclass(frozen=True)
class WorkflowOutputs:
    """The results of a workflow. Each dict is keyed by the node's id in the workflow, as a string."""

    outputs: dict[str, tuple[Any, ...]]
    """The values that each node returned."""
    shown: dict[str, Json]
    """What each output node sent to the frontend, such as the names of its images."""


class _Observations(Channel):
    """A channel of the probe that keeps the observations in a list."""

    def __init__(self, comfyui: Path) -> None:
        super().__init__(comfyui, Path(os.devnull))
        self.seen: list[Record] = []

    def emit(self, kind: str, **fields: Any) -> None:
        self.seen.append({"kind": kind, **fields})


class ComfyUI:
    """A ComfyUI in the test's own process, which has loaded the pack and its peers."""

    def __init__(self, setup: Json, pack: Path, on_node: Callable[[str], None]) -> None:
        self._setup, self._pack, self._on_node = setup, pack, on_node
        self._channel = _Observations(Path(setup["comfyui"]))
        self._given: list[Any] = []
        prefer_comfyui(Path(setup["comfyui"]))
        if (pack / "prestartup_script.py").is_file():
            runpy.run_path(str(pack / "prestartup_script.py"))
        self._server = import_module("server").PromptServer.instance
        self._execution, self._nodes = import_module("execution"), import_module("nodes")
        if first := os.environ.get("COMFY_TEST_FIRST_PLUGIN"):  # The simulated GPU's plugin must load before any pack.
            load_first(self._channel.packs, first)
        if inspect.iscoroutine(loading := self._nodes.init_extra_nodes()):
            self._server.loop.run_until_complete(loading)
        watch_running(self._channel, self._execution, self._nodes, Leftovers(self._channel, list))
        self._nodes.NODE_CLASS_MAPPINGS.update({_GIVEN: self._value_node(False), _GIVEN_LIST: self._value_node(True)})

    def run_node(self, node_id: str, /, **inputs: Any) -> tuple[Any, ...]:
        """Run one node, and return its outputs. A required widget that is left out gets its default."""
        __tracebackhide__ = True
        if (node := self._nodes.NODE_CLASS_MAPPINGS.get(node_id)) is None:
            near = get_close_matches(node_id, self._nodes.NODE_CLASS_MAPPINGS, 1)
            raise LookupError(f"ComfyUI has no node '{node_id}'." + (f" Did you mean '{near[0]}'?" if near else ""))
        declared = node.INPUT_TYPES()
        required, optional = declared.get("required", {}), declared.get("optional", {})
        # ComfyUI drops a value for an input that the node lacks, so a misspelt name would go unnoticed.
        if unknown := [n for n in inputs if not any(n.partition(".")[0] in group for group in (required, optional))]:
            raise TypeError(f"{node_id} has no input `{unknown[0]}`. It has: {', '.join([*required, *optional])}.")
        given = {name.partition(".")[0] for name in inputs}
        inputs = {name: _default(node_id, name, spec) for name, spec in required.items() if name not in given} | inputs
        prompt: Json = {_TARGET: {"class_type": node_id, "inputs": inputs}}
        self._given = list(inputs.values())
        for number, (name, value) in enumerate(inputs.items()):
            # A prompt holds only plain values, so any other value comes from a helper node.
            if not isinstance(value, str | int | float):
                is_many = isinstance(value, list) and getattr(node, "INPUT_IS_LIST", False)
                prompt[f"given-{number}"] = {"class_type": _GIVEN_LIST if is_many else _GIVEN, "inputs": {"n": number}}
                inputs[name] = [f"given-{number}", 0]
        return self._execute(prompt, [_TARGET], {}).outputs[_TARGET]

    def run_workflow(self, workflow: str | Path | Json, values: Mapping[str, Any] | None = None) -> WorkflowOutputs:
        """Run one of the pack's workflows, given by its name or its path, or run an API-format prompt.

        `values` overrides inputs, with keys like `"3.seed"` for the input `seed` of node 3. The test is skipped if the
        workflow needs something that the lane lacks.
        """
        __tracebackhide__ = True
        found = {"prompt": workflow} if isinstance(workflow, dict) else self._workflow(workflow)
        prompt = copy.deepcopy(found["prompt"])
        for key, value in (values or {}).items():
            node_id, _, name = key.partition(".")
            if name not in prompt.get(node_id, {}).get("inputs", {}):
                raise LookupError(f"The workflow has no input '{key}'. Write a node's id and an input, as in `3.seed`.")
            prompt[node_id]["inputs"][name] = value
        with self._offering(found.get("offer")):
            validate = self._execution.validate_prompt
            arguments = {"prompt_id": "validation", "prompt": prompt, "partial_execution_list": None}
            answer = validate(**{name: arguments.get(name) for name in inspect.signature(validate).parameters})
            is_valid, error, outputs, node_errors = asyncio.run(answer) if inspect.iscoroutine(answer) else answer
            if not is_valid or node_errors:
                pytest.fail(f"ComfyUI refuses the workflow: {node_errors or error}")
            extra = {"extra_pnginfo": {"workflow": found["graph"]}} if found.get("graph") else {}
            return self._execute(prompt, outputs, extra)

    def checkpoint(self, family: str = "sd15") -> tuple[Any, ...]:
        """Return the MODEL, the CLIP and the VAE of a stand-in checkpoint of a model family. Its weights are random."""
        if family not in (recipes := self._setup["checkpoints"]):
            raise LookupError(f"There is no stand-in for the family '{family}'. Choose from: {', '.join(recipes)}.")
        name = f"comfy-test-{family}.safetensors"
        with self._offering({"files": {"checkpoints": {name: recipes[family]}}}):
            return self.run_node("CheckpointLoaderSimple", ckpt_name=name)

    def _workflow(self, named: str | Path) -> Json:
        __tracebackhide__ = True
        known, path = self._setup["workflows"], self._pack / named
        key = path.relative_to(self._pack).as_posix() if self._pack in path.parents else str(named)
        if key not in known:
            raise LookupError(f"The run has no workflow '{named}'. It has: {', '.join(known) or 'none'}.")
        if obstacle := known[key]["obstacle"]:
            (pytest.fail if known[key]["is_at_fault"] else pytest.skip)(f"{named} can't run: {obstacle}")
        return dict(known[key])

    @contextmanager
    def _offering(self, offer: Json | None) -> Iterator[None]:
        """Make stand-in models available to ComfyUI within the block."""
        file = Path(self._setup["stand_ins"], OFFER)
        file.write_text(json.dumps(offer or {}), "utf-8")
        try:
            yield
        finally:
            file.unlink()

    def _value_node(self, is_list: bool) -> type:
        """Return a node class that gives one of the values which a test has passed to `run_node`."""
        return type(
            _GIVEN,
            (),
            {
                "INPUT_TYPES": staticmethod(lambda: {"required": {"n": ("INT",)}}),
                "RETURN_TYPES": ("*",),
                "OUTPUT_IS_LIST": (is_list,),
                "RELATIVE_PYTHON_MODULE": "comfy_test",
                "FUNCTION": "give",
                "give": lambda _, n: (self._given[n],),
            },
        )

    def _execute(self, prompt: Json, ends: list[str], extra: Json) -> WorkflowOutputs:
        """Run a prompt with an empty cache. Raise what a node raises, and fail the test for a bad output."""
        __tracebackhide__ = True
        executor_class, returned, raised = self._execution.PromptExecutor, {}, []
        takes_limits = "cache_args" in inspect.signature(executor_class).parameters
        executor = executor_class(self._server, **({"cache_args": defaultdict(int)} if takes_limits else {}))
        store, handle = executor.caches.outputs.set, executor.handle_execution_error

        def note_outputs(node_id: str, entry: Any) -> Any:
            returned[node_id] = getattr(entry, "outputs", entry)
            return store(node_id, entry)

        def note_error(*arguments: Any) -> None:
            raised.append(arguments[-1])
            handle(*arguments)

        executor.caches.outputs.set, executor.handle_execution_error = note_outputs, note_error
        self._channel.seen.clear()
        for seed in (random.seed, sys.modules["numpy"].random.seed, sys.modules["torch"].manual_seed):
            seed(self._setup["seed"])
        self._server.last_prompt_id = prompt_id = uuid.uuid4().hex
        executor.execute(prompt, prompt_id, extra, ends)
        self._judge_observations()
        if raised:
            raise raised[0]
        outputs = {key: self._as_returned(prompt[key], slots) for key, slots in returned.items() if key in prompt}
        return WorkflowOutputs(outputs, dict(executor.history_result["outputs"]))

    def _judge_observations(self) -> None:
        """Record which nodes ran. Fail the test, or warn, for each bad output that the probe saw."""
        __tracebackhide__ = True
        for node in dict.fromkeys(seen["node"] for seen in self._channel.seen if seen["kind"] == "node_started"):
            self._on_node(node)
        for seen in self._channel.seen:
            if seen["kind"] == "probe_fault":
                raise RuntimeError(f"comfy-test's output checks failed in this ComfyUI:\n{seen['trace']}")
            if seen["kind"] == "output_fault":
                subject = seen["node"] + ("'s" if seen["declared"] else "")
                message = f"{seen['code']}: {subject} {seen['text']}."
                if not seen["tolerated"]:
                    pytest.fail(message)
                warnings.warn(message, stacklevel=4)

    def _as_returned(self, node: Json, slots: list[list[Any]]) -> tuple[Any, ...]:
        """Return a node's outputs without the list that ComfyUI wraps each one in, unless the output is a list."""
        lists = getattr(self._nodes.NODE_CLASS_MAPPINGS[node["class_type"]], "OUTPUT_IS_LIST", None) or ()
        is_list = dict(enumerate(lists))
        return tuple(values if is_list.get(n) or len(values) != 1 else values[0] for n, values in enumerate(slots))


def _default(node_id: str, name: str, spec: Any) -> Any:
    """Return the value that the frontend gives a new widget. Raise TypeError for an input that takes a link."""
    __tracebackhide__ = True
    kind, options = spec[0], spec[1] if len(spec) > 1 else {}
    choices = kind if isinstance(kind, list | tuple) else options.get("options") or ()
    if "default" in options:
        return options["default"]
    if choices and not isinstance(choices[0], dict):
        return choices[0]
    if isinstance(kind, str) and str(kind) in _EMPTY_VALUES and not options.get("forceInput"):
        return _EMPTY_VALUES[str(kind)]
    raise TypeError(f"{node_id} needs a value for its input `{name}`.")
