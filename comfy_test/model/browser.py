"""What the runner and the sidecar say to each other."""

from __future__ import annotations

from typing import Literal

from comfy_test.model.base import Data
from comfy_test.model.workflow import Json, Workflow

TOKEN_HEADER = "X-Comfy-Test-Token"
PAGE_FAULT_STATUS = 422
"""The page hung, crashed or threw, while the browser itself is sound."""

BLOCKED_DOMAINS = ("api.comfy.org", "cloud.comfy.org", "sentry.io")
"""The frontend would send these an unpublished pack's node ids and errors, and take news and features from them."""
BLOCKING_FLAG = "--host-resolver-rules=" + ",".join(f"MAP *{domain} ~NOTFOUND" for domain in BLOCKED_DOMAINS)

MediaKind = Literal["image", "audio", "video"]


class Preload(Data):
    """Begins to open `url` while nothing listens there, with its code from `files_url`."""

    url: str
    files_url: str


class Open(Data):
    url: str
    preloaded: bool = False
    """Go on with the page that was begun."""
    scripts: tuple[str, ...] = ()
    """The URL paths of the pack's scripts."""
    settings: Json | None = None
    """The page gets these in place of the server's, and can't change those."""
    secrets: tuple[str, ...] = ()
    """These are never drawn."""


class ScriptFailure(Data):
    script: str
    error: str


class Opened(Data):
    failures: tuple[ScriptFailure, ...] = ()


class Load(Data):
    workflow: Workflow
    refresh_choices: bool = False
    """Input files were added since the page opened."""
    convert: bool = True
    """Whether to find out the prompt too."""
    seed: int = 0
    """For what scripts draw at random while the workflow is queued."""
    replacements: Json = {}
    """For each of its node types that is gone, the entry of /node_replacements that takes its place."""


class Loaded(Data):
    error: str | None = None
    unproven: str | None = None
    """Why the canvas can't be shown to hold the file's graph, although the frontend reported no error."""
    missing: tuple[str, ...] = ()
    """Node types that the frontend doesn't have."""
    unbuilt: dict[str, str] = {}
    """Node types whose constructor throws, each with its stack."""
    prompt: Json = {}
    graph: Json = {}
    """The editor's format, whatever the file's."""
    secrets: tuple[str, ...] = ()
    """The values of its widgets that are named like `api_key`, which are not drawn either."""


class ChangedValue(Data):
    node: str
    widget: str
    before: str
    after: str


class Reloaded(Data):
    changed: tuple[ChangedValue, ...] = ()


class HandleNodes(Data):
    nodes: tuple[str, ...]


class HandledNode(Data):
    node: str
    errors: dict[str, str] = {}
    """For a step, such as `drawn`, the stack of what it threw."""
    changed: tuple[ChangedValue, ...] = ()
    graph: Json = {}
    """As it was saved, if the node was alone."""


class HandledNodes(Data):
    nodes: tuple[HandledNode, ...]


class Queued(Data):
    """The server's answer to /prompt; or with no status, why the page posted none."""

    status: int | None = None
    body: Json = {}
    error: str | None = None


class ConsoleLine(Data):
    kind: str
    text: str
    """With the stack of any error in it."""
    origin: str = ""
    """The URL of the script that wrote it."""


class PageEvents(Data):
    """All that has happened in the page since the last time of asking."""

    console: tuple[ConsoleLine, ...] = ()
    messages: tuple[Json, ...] = ()
    socket_down_seconds: float = 0


class Listen(Data):
    seconds: float = 0
    """How long to wait for a first message."""


class Recording(Data):
    frames: tuple[float, ...]
    seconds: float


class StandIn(Data):
    kind: MediaKind
    suffix: str


class Nothing(Data):
    pass
