"""The types of the probe's observations. The probe can't import pydantic, so it writes them as plain JSON."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, TypeAdapter

from comfy_test.model.base import Data
from comfy_test.model.workflow import Json
from comfy_test.runner.process.windows_paths import local

LocalPath = Annotated[str, AfterValidator(local)]

_FRAME = re.compile(r'File "(?P<file>[^"]+)", line (?P<line>\d+),? in (?P<name>\S+)')
_EXCEPTION = re.compile(r"^(?:[\w.]+\.)?(?P<type>\w+)(?:: (?P<message>.*))?$", re.MULTILINE)
TRACEBACK = "Traceback (most recent call last):"

Inputs = dict[str, str | None]
"""The type and shape of each input of a node's call. None stands for a link that delivered an empty list."""


class Place(Data):
    """A file and a line in the lane, either of which may be unknown."""

    file: LocalPath | None = None
    line: int | None = None


class Frame(Data):
    """One frame of a Python stack."""

    file: LocalPath
    line: int
    name: str

    def __str__(self) -> str:
        return f'File "{self.file}", line {self.line}, in {self.name}'


def frames_in(text: str) -> tuple[Frame, ...]:
    """Parse the frames of a traceback or a faulthandler dump in their written order, without the probe's own."""
    frames = (Frame.model_validate(match.groupdict()) for match in _FRAME.finditer(text))
    return tuple(frame for frame in frames if "/runner/probe/" not in frame.file and not frame.file.startswith("<"))


class Raised(Data):
    """An exception, with its stack and the exception that led to it."""

    type: str
    message: str
    frames: tuple[Frame, ...] = ()
    """The frames of the stack, with the outermost first."""
    cause: Raised | None = None
    bases: tuple[str, ...] = ()
    """The names of the exception's base classes. This field and the next two are known only from the probe."""
    errno: int | None = None
    absent: tuple[LocalPath, ...] = ()
    """The paths that don't exist, among the exception's file name and the variables of its last frame."""

    def is_a(self, *classes: str) -> bool:
        """Return whether the exception is an instance of a class that has one of these names."""
        return not {self.type, *self.bases}.isdisjoint(classes)

    @property
    def chain(self) -> list[Raised]:
        """This exception, followed by those that led to it."""
        return [self, *(self.cause.chain if self.cause else ())]

    def __str__(self) -> str:
        first = self.message.strip().partition("\n")[0][:400]
        return f"{self.type}: {first}" if first else self.type

    @property
    def trace(self) -> str:
        """The stack and the message as text, after those of the exceptions that led to this one."""
        earlier = f"{self.cause.trace}\nwhich led to\n" if self.cause else ""
        return earlier + "\n".join([*map(str, self.frames), f"{self.type}: {self.message.strip()}"])


def raised_in(error: Json) -> Raised:
    """Return the exception that an `execution_error` message of the server describes."""
    kind = str(error.get("exception_type")).rpartition(".")[2]
    frames = frames_in("".join(error.get("traceback") or ()))
    return Raised(type=kind, message=str(error.get("exception_message")), frames=frames)


def raised_in_log(traceback: str) -> Raised | None:
    """Return the exception of a printed traceback, which is given without its first line."""
    if not (match := _EXCEPTION.search(traceback)):
        return None
    return Raised(type=match["type"], message=match["message"] or "", frames=frames_in(traceback[: match.start()]))


class NodeClass(Place):
    """A node's class, with the place where it is defined."""

    class_name: str
    listed_as: str | None = None


class Clash(Data):
    """A node id that a pack offered although it was already registered, and whether that pack's node won."""

    node: str
    other: str | None
    """The pack that had the id first, or None for ComfyUI itself."""
    won: bool


class Patch(Place):
    """A function or class of ComfyUI that a pack replaced. `refuses` says why the original's calls would fail."""

    target: str
    refuses: str | None = None
    wraps: bool = False
    """Whether the replacement calls the original."""


class StateChange(Place):
    """A change to state that all packs share. `text` is a verb with its object."""

    text: str
    pattern: str | None = None
    """If the place is unknown, the pattern of a line of source that makes such a change."""
    wraps: bool = False
    """Whether the change puts a wrapper around a function of ComfyUI, which still gets called."""


class PackLoading(Data):
    """The observation that ComfyUI has started to import a pack."""

    kind: Literal["pack_loading"]
    folder: str


class PackLoaded(Data):
    """The observation that ComfyUI has finished importing a pack, with all that the import changed."""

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
    """The pack's folders of scripts, by their name in a URL."""
    routes: int
    patches: tuple[Patch, ...]
    state: tuple[StateChange, ...] = ()
    sys_path: tuple[LocalPath, ...]
    top_modules: dict[str, LocalPath]
    """The pack's files that were imported under a top-level name."""


class CoreChanged(Data):
    """The observation that a core node raises or gives another output since a pack was loaded."""

    kind: Literal["core_changed"]
    folder: str
    node: str
    raises: bool


class SideEffect(Place):
    """The observation that a pack ran pip or used the network while ComfyUI started, or in its thread later."""

    kind: Literal["side_effect"]
    effect: Literal["pip", "network", "blocking"]
    what: str


class Examining(Data):
    """The observation that the probe is about to examine a node, which is to blame if a crash follows."""

    kind: Literal["examining"]
    node: str


class NodeRaised(Data):
    """The observation that a node's constructor or definition raised while the probe examined it."""

    kind: Literal["node_raised"]
    node: str
    error: Raised


class NodeFault(Place):
    """The observation that a node's definition can't work. `text` follows the node's name in a sentence."""

    kind: Literal["node_fault"]
    node: str
    code: Literal[
        "function-missing",
        "optional-refused",
        "only-raises",
        "definition-invalid",
        "not-json",
        "default-out-of-range",
        "is-changed-signature",
    ]
    text: str


class NodeStarted(Data):
    """The observation that ComfyUI has called a node."""

    kind: Literal["node_started"]
    node_id: str
    node: str
    clock: float
    """The time of the call, on the runner's time.monotonic() clock."""


class NodeEnded(Data):
    """The observation that a node has finished running."""

    kind: Literal["node_ended"]
    node_id: str
    clock: float
    torch_peak: int | None = None
    """The node's peak VRAM in bytes, as torch counts it."""
    ram_growth: int = 0
    """By how many bytes the node raised the server's peak memory."""
    cpu: float = 0
    """The processor time of the node's own thread, in seconds."""


class LeftBehind(Place):
    """The observation that a call of a pack's node has left changed state or a file behind."""

    kind: Literal["left_behind"]
    node: str
    node_id: str
    what: Literal["state", "input-file", "stray-file", "temporary-file"]
    path: LocalPath | None = None
    changes: tuple[StateChange, ...] = ()
    differing: tuple[str, ...] = ()
    """ComfyUI's own nodes whose output has changed with the state."""


class PromptSeen(Data):
    """The observation that a prompt was queued, or has started to run."""

    kind: Literal["prompt_queued", "prompt_started"]
    prompt_id: str


class Failure(Data):
    """An exception, with the node's call in which it was raised, if there was one."""

    error: Raised
    node_id: str | None = None
    node: str | None = None
    inputs: Inputs = Field(default_factory=dict)
    missed_model: str | None = None
    """A model that the code had just asked ComfyUI for in vain."""


class NodeFailed(Failure):
    """The observation that an exception has ended a prompt."""

    kind: Literal["node_failed"] = "node_failed"


class Logged(Failure):
    """The observation that an exception in a pack's code has only reached the log."""

    kind: Literal["logged"]
    route: str | None = None
    """The method and the path of the request, if the exception ended a route."""
    method: str | None = None
    """The name of the node's method, if ComfyUI called it to ask whether the node has changed."""


class DeviceAsked(Data):
    """The observation that a pack's code, or code that it called, has asked which device to use."""

    kind: Literal["device_asked"]
    on_import: bool


class Restarting(Place):
    """The observation that ComfyUI's process is about to be replaced, with the variables that were set for that."""

    kind: Literal["restarting"]
    variables: dict[str, str]


class VramHeld(Data):
    """The probe's answer that says how many bytes of VRAM torch still holds."""

    kind: Literal["vram_held"]
    size: int | None


class RoutesListed(Data):
    """The probe's answer that lists the paths of the server's routes, without its folders of static files."""

    kind: Literal["routes_listed"]
    paths: tuple[str, ...]


class WorkerFrame(Frame):
    """A frame of the thread that runs nodes."""

    locks: dict[str, int]
    """Of the names that the probe was asked about, those of a `threading.Lock`, each with that lock's id."""


class WorkerSeen(Data):
    """The probe's answer that has the stack of the thread that runs nodes, with the outermost frame first."""

    kind: Literal["worker_seen"]
    frames: tuple[WorkerFrame, ...]


class OutputFault(Place):
    """The observation that a node returned something other than it declares, or changed its input."""

    kind: Literal["output_fault"]
    node_id: str
    node: str
    code: Literal["return-mismatch", "nan-output", "wrong-shape", "wrong-dtype", "mutated-input"]
    text: str
    inputs: Inputs = Field(default_factory=dict)
    tolerated: bool = False
    """Whether most nodes accept the value anyway."""
    left_out: tuple[int, ...] = ()
    """The outputs that are absent or empty, if that is the fault. It matters only if something uses one."""
    declared: str | None = None
    """The declared type of the output, if the fault is in one output."""
    value_type: str | None = None
    shape: tuple[int, ...] | None = None


class NodeTraced(Place):
    """Digests of a node's inputs and outputs in one run, to compare with those of another run."""

    kind: Literal["node_traced"] = "node_traced"
    node_id: str
    node: str
    inputs: str
    widgets: str
    """The digest of the inputs that are not links."""
    outputs: str
    unseen_from: tuple[str, ...] = ()
    """The ids of the nodes that give this node a value that no digest covers, such as a model."""
    seed: str | None = None
    """The name of the node's seed input, if it has one."""
    is_changed: str = ""
    always_changed: bool = False


class Grown(Data):
    """A global or a class attribute of a pack, with the bytes that it holds now and that it held one run earlier."""

    file: LocalPath
    name: str
    size: int
    was: int
    grown_by: str | None = None


class Settled(Data):
    """The probe's answer after it has freed unused memory, with the packs' variables that grew."""

    kind: Literal["settled"]
    grown: tuple[Grown, ...]


class WorkerDied(Data):
    """The observation that an exception such as SystemExit ended ComfyUI's worker thread during a node."""

    kind: Literal["worker_died"]
    node_id: str
    node: str
    error: Raised


class Signal(Data):
    """The observation that the probe has answered a request, or that ComfyUI has cleared its cache."""

    kind: Literal["answered", "cache_cleared"]


class ProbeFault(Data):
    """The observation that the probe's own code raised an exception."""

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
    | LeftBehind
    | PromptSeen
    | NodeFailed
    | Logged
    | DeviceAsked
    | Restarting
    | OutputFault
    | NodeTraced
    | Settled
    | VramHeld
    | RoutesListed
    | WorkerSeen
    | WorkerDied
    | Signal
    | ProbeFault
)


def of_prompt(seen: Sequence[Observation], prompt_id: str) -> tuple[list[Observation], set[str]]:
    """Return the observations without those of other prompts, and the ids of the other prompts."""
    own: list[Observation] = []
    others, is_own = set(), True
    for each in seen:
        if isinstance(each, PromptSeen):
            others |= {each.prompt_id} - {prompt_id}
            is_own = each.prompt_id == prompt_id if each.kind == "prompt_started" else is_own
        elif is_own:
            own.append(each)
    return own, others


def failure_in(seen: Sequence[Observation], error: Json) -> NodeFailed:
    """Return the probe's record of a prompt's `execution_error`, or what the server's message says without a probe."""
    place = {"node_id": str(error.get("node_id")), "node": str(error.get("node_type"))}
    probed = next((each for each in reversed(seen) if isinstance(each, NodeFailed)), None)
    return (probed or NodeFailed(error=raised_in(error))).model_copy(update=place)


class Observations:
    """A reader of the probe's file, which keeps growing while ComfyUI runs."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._offset = 0
        self._parser: TypeAdapter[Observation] = TypeAdapter(Annotated[Observation, Field(discriminator="kind")])
        self._seen: list[Observation] = []

    def since(self, mark: int = 0) -> list[Observation]:
        """Return the observations from position `mark` on, including any that were just written."""
        if self._file.stat().st_size == self._offset:  # Opening a file is slow on some storage drivers.
            return self._seen[mark:]
        with self._file.open("rb") as growing:
            growing.seek(self._offset)
            for line in growing:
                if not line.endswith(b"\n"):  # The probe is still writing it, and its rest may follow at once.
                    break
                self._offset += len(line)
                self._seen.append(self._parser.validate_json(line))
        return self._seen[mark:]

    def mark(self) -> int:
        """Return the number of observations so far, to pass to `since` later."""
        self.since(len(self._seen))
        return len(self._seen)
