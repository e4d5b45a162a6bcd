"""The requests that the runner sends to the sidecar, and the sidecar's responses."""

from __future__ import annotations

from typing import Literal

from comfy_test.model.base import Data
from comfy_test.model.workflow import Json, Workflow

TOKEN_HEADER = "X-Comfy-Test-Token"
PAGE_FAULT_STATUS = 422
"""The HTTP status which says that the page hung, crashed or threw, while the browser still works."""

BLOCKED_DOMAINS = ("api.comfy.org", "cloud.comfy.org", "sentry.io")
"""The domains that the browser must not reach.

The frontend would send them the node ids and errors of an unpublished pack, and would load news and feature flags from
them.
"""
BLOCKING_FLAG = "--host-resolver-rules=" + ",".join(f"MAP *{domain} ~NOTFOUND" for domain in BLOCKED_DOMAINS)

PATH_PREFIX = "/behind-a-proxy"
"""A second path under which the plugin `kit` serves ComfyUI, to imitate a reverse proxy."""

MediaKind = Literal["image", "audio", "video"]


class Preload(Data):
    """A request to start opening `url` before anything listens there, with the page's code taken from `files_url`."""

    url: str
    files_url: str


class Open(Data):
    """A request to open the frontend and to wait until it is ready."""

    url: str
    preloaded: bool = False
    """Whether to continue with the page that a `Preload` request started."""
    scripts: tuple[str, ...] = ()
    """The URL paths of the pack's scripts."""
    emptied: tuple[str, ...] = ()
    """The URL paths of scripts that the page gets as empty files."""
    settings: Json | None = None
    """Settings that the page gets instead of the server's. The page then can't change the server's settings."""
    secrets: tuple[str, ...] = ()
    """Values that the page must never draw."""


class ScriptFailure(Data):
    """One of the pack's scripts that failed to load, with the error."""

    script: str
    error: str


class Opened(Data):
    """The response to `Open`, which lists the pack's scripts that failed to load."""

    failures: tuple[ScriptFailure, ...] = ()
    nodes2: bool = False
    """Whether the frontend draws its nodes with Nodes 2.0."""


class Load(Data):
    """A request to load a workflow onto the canvas."""

    workflow: Workflow
    refresh_choices: bool = False
    """Whether to refresh the lists of choices, because input files were added since the page opened."""
    convert: bool = True
    """Whether to convert the workflow to an API-format prompt too."""
    seed: int = 0
    """The seed of the random numbers that scripts draw while the workflow is queued."""
    replacements: Json = {}
    """For each node type of the workflow that no longer exists, its entry in /node_replacements."""


class Loaded(Data):
    """The response to `Load`: the workflow as the frontend loaded it, or the reason why it failed to load."""

    error: str | None = None
    unproven: str | None = None
    """Why the canvas can't be shown to hold the file's graph, although the frontend reported no error."""
    missing: tuple[str, ...] = ()
    """Node types that the frontend doesn't have."""
    unbuilt: dict[str, str] = {}
    """Node types whose constructor throws, each with the stack of the error."""
    prompt: Json = {}
    graph: Json = {}
    """The workflow in the editor's format, whatever format the file has."""
    secrets: tuple[str, ...] = ()
    """The values of the workflow's widgets that have a name like `api_key`. The page hides these too."""


class ChangedValue(Data):
    """A widget whose value changed when its workflow was saved and loaded again."""

    node: str
    widget: str
    before: str
    after: str


class Reloaded(Data):
    """The response to a request to save the workflow and load it again, which lists the values that changed."""

    changed: tuple[ChangedValue, ...] = ()


class EditNodes(Data):
    """A request to edit nodes of these types as a user would, or to press their buttons."""

    nodes: tuple[str, ...]
    secrets: dict[str, tuple[str, ...]] = {}
    """For each node type, the widgets that are named like a secret."""


class Look(Data):
    """What a newly added node shows under one renderer."""

    painted: int = 0
    """The number of pixels that the node's drawing hooks paint on its body."""
    widgets: int = 0
    hidden: tuple[str, ...] = ()
    """The inputs whose widgets are not shown."""
    has_buttons: bool = False
    is_scripted: bool = True
    """Whether the node, its class or one of its widgets has a function or an element from a pack's script."""


class Loss(Data):
    """State that a node lost during an editing step. It is reported as "After <node> is <step>, it <text>"."""

    step: str
    kind: str
    text: str


class EditedNode(Data):
    """What happened to one node type in an editing session."""

    node: str
    errors: dict[str, str] = {}
    """The stack of the error for each editing step that threw one, by the step's name, such as `pasted`."""
    changed: tuple[ChangedValue, ...] = ()
    losses: tuple[Loss, ...] = ()
    values: Json = {}
    """The values that the frontend sends for the new node's widgets, which include those that scripts add."""
    look: Look | None = None
    unsaved_secrets: tuple[str, ...] = ()
    """The widgets of `EditNodes.secrets` whose value a saved workflow does not hold."""


class FailedStep(Data):
    """An editing step that applies to the whole graph and threw an error, with that error's stack."""

    step: str
    error: str


class EditedNodes(Data):
    """The response to `EditNodes`, with one entry for each node type that the frontend has."""

    nodes: tuple[EditedNode, ...]
    failure: FailedStep | None = None
    """The step that ended the session early."""
    graph: Json = {}
    """The graph as it was first saved."""


class ShowNode(Data):
    """A request for a screenshot of one node under a renderer. That renderer stays on afterwards."""

    node: str
    nodes2: bool


class RunNode(Data):
    """A request to load an API-format prompt onto the canvas and to queue it.

    `node` is the type of the node under test. With `in_subgraph`, that node is first moved into a subgraph.
    """

    node: str
    prompt: Json
    in_subgraph: bool = False


class NodeRun(Data):
    """The response to `RunNode`."""

    has_run: bool = False
    reacted: bool = False
    """Whether the node's title or widgets show anything new after the run."""
    widgets: tuple[int, ...] = ()
    """How many widgets the node has after each run. A node that reacted is run three times."""
    graph: Json = {}


class UseCore(Data):
    """A request to use ComfyUI's own features. `nodes` are the types that ComfyUI itself has."""

    nodes: tuple[str, ...]


class CoreFault(Data):
    """A built-in feature of ComfyUI that did not work.

    `text` is the same on every page, so that pages can be compared.
    """

    kind: Literal["request", "cancel", "key", "menu", "registry"]
    text: str
    stack: str | None = None
    """The stack of the error that kept the feature from working, if one was thrown."""


class CoreUsed(Data):
    """The response to `UseCore`."""

    faults: tuple[CoreFault, ...] = ()
    errors: dict[str, str] = {}
    """For each action that threw, the stack of the error."""
    settings: tuple[str, ...] = ()
    """The ids of the settings that the page has."""
    graph: Json = {}


class Queue(Data):
    """A request to queue the loaded workflow."""

    prompt: Json | None = None
    """The prompt to post in place of the frontend's own conversion of an editor-format workflow."""


class Queued(Data):
    """The server's response to /prompt. If `status` is None, `error` says why the page posted no prompt."""

    status: int | None = None
    body: Json = {}
    error: str | None = None


class ConsoleLine(Data):
    """One message of the browser's console."""

    kind: str
    text: str
    """The message, including the stack of any error in it."""
    origin: str = ""
    """The URL of the script that wrote the message."""
    node: str | None = None
    step: str | None = None
    """The editing step during which the message was written. `node` is the node type being edited, if known."""


class PageEvents(Data):
    """The console lines and WebSocket messages of the page since the previous `Listen` request."""

    console: tuple[ConsoleLine, ...] = ()
    messages: tuple[Json, ...] = ()
    socket_down_seconds: float = 0


class Listen(Data):
    """A request for the page's new console lines and WebSocket messages."""

    seconds: float = 0
    """How long to wait for a first message."""


class Recording(Data):
    """The length of a recorded video and the time of each of its frames, in seconds."""

    frames: tuple[float, ...]
    seconds: float


class StandIn(Data):
    """A request to generate an image, audio or video file with the given suffix."""

    kind: MediaKind
    suffix: str
    size: tuple[int, int] = (512, 512)
    """The width and height of an image."""
    seconds: int = 10
    """The length of a sound or a video."""


class Nothing(Data):
    """The body of a request or a response that carries no data."""
