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


class HandleNodes(Data):
    """A request to add, draw, edit, save, reload and remove nodes of these types in the frontend."""

    nodes: tuple[str, ...]


class HandledNode(Data):
    """What happened to one node type during a `HandleNodes` request."""

    node: str
    errors: dict[str, str] = {}
    """For each step that failed, such as `drawn`, the stack of the error."""
    changed: tuple[ChangedValue, ...] = ()
    values: Json = {}
    """The values that the frontend sends for the new node's widgets, which include those that scripts add."""
    graph: Json = {}
    """The graph as it was saved. It is empty unless the request named only this node."""


class HandledNodes(Data):
    """The response to `HandleNodes`, with one entry for each node type that the frontend has."""

    nodes: tuple[HandledNode, ...]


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
