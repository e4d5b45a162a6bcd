"""Installs the probe's hooks in ComfyUI, answers the runner's requests, and dumps the stacks of all threads."""

from __future__ import annotations

import _thread
import asyncio
import faulthandler
import importlib.machinery
import inspect
import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import FrameType, ModuleType
from typing import IO, Any

from . import vram
from .channel import Channel, Record, frames_of, open_to_append
from .core_outputs import CoreOutputs
from .definitions import examine
from .fast_boot import DeferredGc, read_from, reuse_transformers_models
from .fork_server import ForkServer
from .leftovers import Leftovers
from .loading import load_first, watch_loading
from .repeats import Seeds, Tracer
from .running import watch_running, wrap
from .side_effects import watch_side_effects

_POLL_SECONDS = 0.25


def attach(comfyui: Path, records: Path, stacks: Path) -> None:
    """Install the probe before ComfyUI starts. Observations go to `records`, and stack dumps go to `stacks`."""
    channel = Channel(comfyui, records)
    dump = dump_stacks_to(stacks)
    deferred_gc = DeferredGc(Path(channel.packs), lambda: watch_side_effects(channel))
    seeds, tracer = Seeds(channel), Tracer(channel)
    bundle = Path(os.environ.pop("COMFY_TEST_BOOT_BYTECODE", "/none"))
    plain_imports = read_from(bundle)
    sys.meta_path.insert(0, _AfterImport("transformers.utils.import_utils", partial(reuse_transformers_models, bundle)))

    def start_serving() -> None:
        for variable in ("COMFY_TEST_LOAD_FIRST", "COMFY_TEST_FIRST_PLUGIN"):  # The later one's folder is loaded first.
            if first := os.environ.pop(variable, None):
                load_first(channel.packs, first)
        # Requests come on standard input, which the pack then finds empty, as under a service manager.
        requests = os.fdopen(os.dup(0), "rb", buffering=0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        arguments = (channel, seeds, tracer, requests)
        threading.Thread(target=_serve, args=arguments, name="comfy-test probe", daemon=True).start()

    is_forking = os.environ.pop("COMFY_TEST_FORK_SERVER", None)
    forks = ForkServer(comfyui, (0, 1, 2, channel.descriptor, dump), start_serving) if is_forking else None

    def before_packs() -> None:
        plain_imports()
        deferred_gc.end()

    def watch(execution: ModuleType) -> None:
        with channel.observing():
            watch_loading(channel, sys.modules["nodes"], before_packs)
            core_outputs = CoreOutputs(channel, sys.modules["nodes"])
            wrap(sys.modules["nodes"], "load_custom_node", core_outputs.loading)
            watch_running(channel, execution, sys.modules["nodes"], Leftovers(channel, core_outputs.differing))
            tracer.watch(execution, sys.modules["nodes"])
            wrap(execution.PromptExecutor, "execute", seeds.prompt)
            wrap(execution.PromptExecutor, "execute", vram.DeviceRequests(channel).prompt)
            # This enables the garbage collector if no pack was loaded.
            wrap(execution.PromptExecutor, "reset", deferred_gc.ending)
            if os.environ.get("COMFY_TEST_VRAM_DEBUG"):
                vram.log_models(wrap, channel.observing)
        if forks:
            forks.hold(sys.modules["nodes"])

    sys.meta_path.insert(0, _AfterImport("execution", watch))
    if forks:
        sys.meta_path.insert(0, _AfterImport("torch.cuda", forks.keep_cuda_unused))
    else:
        start_serving()


def _serve(channel: Channel, seeds: Seeds, tracer: Tracer, requests: IO[bytes]) -> None:
    for line in requests:
        with channel.observing():
            request = json.loads(line)
            if request["ask"] == "seed":
                seeds.seed = request["seed"]
            elif request["ask"] == "trace":
                tracer.switch(request["on"])
            elif request["ask"] == "settle":
                tracer.settle()
            elif request["ask"] == "vram":
                channel.emit("vram_held", size=vram.held())
            elif request["ask"] == "routes":
                router = sys.modules["server"].PromptServer.instance.app.router
                served = (each for each in router.resources() if "directory" not in each.get_info())
                # An application that is added under a prefix serves every path below it.
                channel.emit("routes_listed", paths=[r.canonical + "{rest}" * ("app" in r.get_info()) for r in served])
            elif request["ask"] == "worker":
                channel.emit("worker_seen", frames=worker_frames(request["names"]))
            elif request["ask"] == "extend":
                _extend(request["variables"], request["plugins"])
            else:
                # Like ComfyUI's worker, this thread starts after the plugins have loaded, so it gets what they set up.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(examine, channel, sys.modules["nodes"], **request).result()
        channel.emit("answered")


def _extend(variables: dict[str, str], plugins: list[str]) -> None:
    """Set variables in the running server, and load packs of comfy-test's own without observing them."""
    os.environ.update(variables)
    for plugin in plugins:
        if inspect.iscoroutine(loading := inspect.unwrap(sys.modules["nodes"].load_custom_node)(plugin)):
            asyncio.run(loading)


class _AfterImport:
    """An import hook that calls a function once, after ComfyUI itself has imported a given module."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == self._name else None
        if spec is None or spec.loader is None:
            return None
        sys.meta_path.remove(self)
        load = spec.loader.exec_module

        def load_and_notify(module: ModuleType) -> None:
            load(module)
            self._then(module)

        spec.loader.exec_module = load_and_notify  # type: ignore[method-assign]
        return spec


def worker_frames(names: Sequence[str]) -> list[Record]:
    """Return the stack of ComfyUI's worker, outermost frame first, in the JSON form of `WorkerFrame`."""
    stacks = ([*traceback.walk_stack(top)][::-1] for top in sys._current_frames().values())
    stack = next((each for each in stacks if any(frame.f_code.co_name == "prompt_worker" for frame, _ in each)), [])
    return [each | {"locks": _locks_in(frame, names)} for frame, line in stack for each in frames_of([(frame, line)])]


def _locks_in(frame: FrameType, names: Sequence[str]) -> dict[str, int]:
    """Look up names such as `self.lock` in a frame, and return the `id()` of each that is a `threading.Lock`."""
    locks = {}
    for name in names:
        first, *attributes = name.split(".")
        value = frame.f_locals.get(first, frame.f_globals.get(first))
        for attribute in attributes:
            value = inspect.getattr_static(value, attribute, None)  # This runs none of the pack's code.
        if type(value) is _thread.LockType:
            locks[name] = id(value)
    return locks


def dump_stacks_to(file: Path) -> int:
    """Have every thread's stack written to a file, in a crash and when the runner asks. Return its descriptor."""
    dump = open_to_append(file)
    faulthandler.enable(dump)
    # faulthandler has only one output file, and ComfyUI's main.py or a pack would change it to standard error.
    faulthandler.enable = lambda *_, **__: None
    if sys.platform == "win32":
        asking = file.with_suffix(".asked")
        threading.Thread(target=_when_asked, args=(asking, dump), name="comfy-test stacks", daemon=True).start()
    else:
        faulthandler.register(signal.SIGUSR1, dump)
    return dump


def _when_asked(asking: Path, dump: int) -> None:
    """Dump the stacks whenever the file `asking` appears, because Windows has no signal for that.

    This thread needs the GIL, so there is no dump while native code holds it.
    """
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            asking.unlink()
        except OSError:
            continue
        faulthandler.dump_traceback(dump)
