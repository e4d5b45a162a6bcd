"""What the probe has seen, typed. The probe itself can't import pydantic, so it writes these as plain JSON."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, TypeAdapter

from comfy_test.model.base import Data
from comfy_test.model.workflow import Json
from comfy_test.runner.process.windows_paths import local

LocalPath = Annotated[str, AfterValidator(local)]

_FRAME = re.compile(r'File "(?P<file>[^"]+)", line (?P<line>\d+),? in (?P<name>\S+)')


class Place(Data):
    file: LocalPath | None = None
    line: int | None = None


class Frame(Data):
    file: LocalPath
    line: int
    name: str

    def __str__(self) -> str:
        return f'File "{self.file}", line {self.line}, in {self.name}'


def frames_in(text: str) -> tuple[Frame, ...]:
    """From a traceback or from faulthandler's dump, in the order they are written."""
    frames = (Frame.model_validate(match.groupdict()) for match in _FRAME.finditer(text))
    return tuple(frame for frame in frames if "/runner/probe/" not in frame.file and not frame.file.startswith("<"))


class Raised(Data):
    type: str
    message: str
    frames: tuple[Frame, ...] = ()
    """Outermost first."""
    cause: Raised | None = None

    def __str__(self) -> str:
        first = self.message.strip().partition("\n")[0][:400]
        return f"{self.type}: {first}" if first else self.type

    @property
    def trace(self) -> str:
        earlier = f"{self.cause.trace}\nwhich led to\n" if self.cause else ""
        return earlier + "\n".join([*map(str, self.frames), f"{self.type}: {self.message.strip()}"])


def raised_in(error: Json) -> Raised:
    """From the server's `execution_error` message."""
    kind = str(error.get("exception_type")).rpartition(".")[2]
    frames = frames_in("".join(error.get("traceback") or ()))
    return Raised(type=kind, message=str(error.get("exception_message")), frames=frames)


class NodeClass(Place):
    class_name: str
    listed_as: str | None = None


class Clash(Data):
    node: str
    other: str | None
    """The pack that had the id first, or None for ComfyUI itself."""
    won: bool


class Patch(Place):
    target: str
    refuses: str | None = None


class PackLoading(Data):
    kind: Literal["pack_loading"]
    folder: str


class PackLoaded(Data):
    kind: Literal["pack_loaded"]
    folder: str
    ok: bool
    error: Raised | None
    swallowed: tuple[Raised, ...]
    nodes: dict[str, NodeClass]
    clashes: tuple[Clash, ...]
    entrypoint_ignored: bool
    unregistered: tuple[NodeClass, ...]
    web: dict[str, LocalPath]
    """Folders of scripts, by their name in a URL."""
    routes: int
    patches: tuple[Patch, ...]
    sys_path: tuple[LocalPath, ...]
    top_modules: dict[str, LocalPath]
    """The pack's files that were imported under a top-level name."""


class CoreChanged(Data):
    """Once that pack has loaded, a node of ComfyUI's gives another output than before, or raises."""

    kind: Literal["core_changed"]
    folder: str
    node: str
    raises: bool


class SideEffect(Place):
    kind: Literal["side_effect"]
    effect: Literal["pip", "network"]
    what: str


class Examining(Data):
    kind: Literal["examining"]
    node: str


class NodeRaised(Data):
    kind: Literal["node_raised"]
    node: str
    error: Raised


class NodeFault(Place):
    kind: Literal["node_fault"]
    node: str
    code: Literal[
        "function-missing",
        "optional-refused",
        "only-raises",
        "definition-invalid",
        "default-out-of-range",
        "is-changed-signature",
    ]
    text: str


class NodeStarted(Data):
    kind: Literal["node_started"]
    node_id: str
    node: str
    clock: float
    """The runner's time.monotonic()."""


class NodeEnded(Data):
    kind: Literal["node_ended"]
    node_id: str
    clock: float
    torch_peak: int | None = None
    """Bytes of VRAM."""


class VramHeld(Data):
    kind: Literal["vram_held"]
    size: int | None


class OutputFault(Place):
    kind: Literal["output_fault"]
    node_id: str
    node: str
    code: Literal["return-mismatch", "nan-output", "wrong-shape", "wrong-dtype", "mutated-input"]
    serious: bool
    text: str
    declared: str | None = None
    """The declared type of the output, if the fault is in one output."""
    value_type: str | None = None
    shape: tuple[int, ...] | None = None


class NodeTraced(Place):
    """Digests, to compare with those of another run."""

    kind: Literal["node_traced"] = "node_traced"
    node_id: str
    node: str
    inputs: str
    widgets: str
    """Of the inputs that are not links."""
    outputs: str
    unseen_from: tuple[str, ...] = ()
    """The nodes that hand it something that no digest covers."""
    seed: str | None = None
    """The name of its seed input."""
    is_changed: str = ""
    always_changed: bool = False


class Grown(Data):
    """A global or a class attribute of a pack, with the bytes that it holds now and held a run ago."""

    file: LocalPath
    name: str
    size: int
    was: int
    grown_by: str | None = None


class Settled(Data):
    kind: Literal["settled"]
    grown: tuple[Grown, ...]


class WorkerDied(Data):
    kind: Literal["worker_died"]
    node_id: str
    node: str
    error: Raised


class Signal(Data):
    kind: Literal["answered", "cache_cleared"]


class ProbeFault(Data):
    kind: Literal["probe_fault"]
    trace: str


Observation = (
    PackLoading
    | PackLoaded
    | CoreChanged
    | SideEffect
    | Examining
    | NodeRaised
    | NodeFault
    | NodeStarted
    | NodeEnded
    | OutputFault
    | NodeTraced
    | Settled
    | VramHeld
    | WorkerDied
    | Signal
    | ProbeFault
)


class Observations:
    """Reads the probe's file as it grows."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._offset = 0
        self._parser: TypeAdapter[Observation] = TypeAdapter(Annotated[Observation, Field(discriminator="kind")])
        self._seen: list[Observation] = []

    def since(self, mark: int = 0) -> list[Observation]:
        with self._file.open("rb") as growing:
            growing.seek(self._offset)
            for line in growing:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    self._seen.append(self._parser.validate_json(line))
        return self._seen[mark:]

    def mark(self) -> int:
        self.since(len(self._seen))
        return len(self._seen)
