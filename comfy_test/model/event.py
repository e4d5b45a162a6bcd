"""Events: the one record of a run. Results, logs and the terminal view are all read from them."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, model_validator

from comfy_test.model.base import Data
from comfy_test.model.finding import Finding
from comfy_test.model.lock import DirectSource, LockedComfyUI, LockedImages, LockedPack, Settings
from comfy_test.model.signature import Signature

SCHEMA = 1

Source = Literal["tool", "build", "install", "server", "browser", "hook"]
Stream = Literal["log", "stdout", "stderr"]
WorkflowStatus = Literal["pass", "fail", "skipped"]
GoldenVerdict = Literal["matches", "differs", "resized", "gone", "unreadable", "missing"]
OutputFile = Annotated[str, StringConstraints(pattern=r"^outputs/[^/]+/[^/]+$")]
Seconds = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0, le=1e12, allow_inf_nan=False)]


# What only the host can say.


class RunStarted(Data):
    type: Literal["run_started"] = "run_started"
    schema_version: int = Field(default=SCHEMA, alias="schema")
    run_id: str
    timestamp: str
    tool_version: str
    pack: str
    lane: str
    platform: str
    install_as: str = "git"
    install_mode: str = "fresh"
    commit_hash: str | None = None
    commit_time: int | None = None
    """In seconds since 1970."""
    dirty: bool = False
    run_url: str | None = None
    strict: bool = False
    levels: tuple[str, ...] = ()
    dropped_levels: dict[str, str] = {}
    """Levels that the config selects and a flag took away, with the reason."""
    workflows: tuple[str, ...] = ()
    replay: tuple[str, ...] = ()
    """The words of a command that runs this again."""


class RunPlanned(Data):
    type: Literal["run_planned"] = "run_planned"
    pack: LockedPack
    settings: Settings
    local_wheels: tuple[str, ...] = ()
    """As `name==version`."""


class ImagesChosen(Data):
    type: Literal["images_chosen"] = "images_chosen"
    image: str
    image_id: str
    sidecar_image_id: str | None = None
    comfyui_source: str
    comfyui_commit: str | None = None
    comfyui_date: str | None = None
    peers: dict[str, str | None] = {}
    """Each peer pack's commit."""
    images: LockedImages | None = None
    comfyui: LockedComfyUI | None = None
    peer_packs: dict[str, LockedPack] = {}


class LayerUsed(Data):
    """The lane starts with the wheels of the pack's requirements already installed."""

    type: Literal["layer_used"] = "layer_used"
    image: str
    packages: tuple[str, ...]
    """As `name==version`."""


class LaneReused(Data):
    """Under --watch, the lane is that of an earlier run, and gets only these files."""

    type: Literal["lane_reused"] = "lane_reused"
    installed_by: str
    """That run's id."""
    changed: tuple[str, ...]


class Replayed(Data):
    type: Literal["replayed"] = "replayed"
    of: str
    """The id of the run whose lock was followed."""
    was: str
    """Its verdict."""
    same_pack: bool
    not_reproduced: tuple[str, ...]


class ScenarioResult(Data):
    """An attempt, or a child of the one before it."""

    key: str
    child: str | None = None
    title: str
    status: Literal["passed", "failed", "skipped", "broken"]
    reason: str | None = None
    seconds: Seconds = 0
    video: str | None = None
    """From the lane's folder."""


class ScenariosRan(Data):
    type: Literal["scenarios_ran"] = "scenarios_ran"
    run: str
    browser: str
    label: str
    attempts: tuple[ScenarioResult, ...]
    nodes_ran: tuple[str, ...] = ()


class RunEnded(Data):
    type: Literal["run_ended"] = "run_ended"
    outcome: Literal["complete", "broken", "interrupted"]
    reason: str | None = None


# What the runner says. The host uses the first three too.


StepKind = Literal["slow", "lane", "boot", "frontend", "baked"]
"""What a step is, for the code that shows it: a wait of minutes, the start of the lane, of ComfyUI or of the
frontend, or a step of the image's build that is only listed."""
PACK_CHAPTER = "install the nodepack"
"""The chapter of install.jsonl in which the pack itself is installed."""
_KINDS_OF_STORED_STEPS = {
    "lane": "Starting the lane",
    "boot": "(Starting|Restarting) ComfyUI",
    "frontend": "Opening the frontend",
    "baked": r".* \(baked into the image\)",
}


class Step(Data):
    """What is being done now. A chapter also heads a part of the install log."""

    type: Literal["step"] = "step"
    text: str
    chapter: bool = False
    kind: StepKind | None = None

    @model_validator(mode="before")
    @classmethod
    def _add_kind(cls, fields: Any) -> Any:
        """Give a step that version 1.0 stored without a kind the kind that its text shows."""
        if isinstance(fields, dict) and "kind" not in fields:
            kinds = (k for k, text in _KINDS_OF_STORED_STEPS.items() if re.fullmatch(text, str(fields.get("text"))))
            return {**fields, "kind": next(kinds, None)}
        return fields


class Log(Data):
    type: Literal["log"] = "log"
    text: str
    source: Source = "tool"
    stream: Stream = "log"


class Found(Data):
    type: Literal["found"] = "found"
    finding: Finding


class LevelStarted(Data):
    type: Literal["level_started"] = "level_started"
    level: str


class LevelEnded(Data):
    """Whether a level that ran has passed follows from its findings and workflows."""

    type: Literal["level_ended"] = "level_ended"
    level: str
    outcome: Literal["ran", "skipped", "broken"] = "ran"
    reason: str | None = None


class EnvironmentSeen(Data):
    type: Literal["environment_seen"] = "environment_seen"
    python_version: str
    packages: dict[str, str]
    changes: dict[str, tuple[str | None, str | None]] = {}
    """Each package that installing the pack added, changed or removed: its version before and after."""
    direct: dict[str, DirectSource] = {}
    hardware: dict[str, str]


class ServerSeen(Data):
    type: Literal["server_seen"] = "server_seen"
    comfyui_version: str | None
    frontend_version: str | None
    nodes: tuple[str, ...]
    """The pack's own."""
    signatures: dict[str, Signature] = {}


class WorkflowStarted(Data):
    """For a recorded workflow, this is zero on the video's clock."""

    type: Literal["workflow_started"] = "workflow_started"
    workflow: str
    seeds: dict[str, int] = {}
    """Its seed widgets, as `node id.input`."""


class NodeStarted(Data):
    type: Literal["node_started"] = "node_started"
    node_id: str
    node: str
    at: Seconds
    """Into the running workflow, as measured inside the server."""


class NodeEnded(Data):
    type: Literal["node_ended"] = "node_ended"
    node_id: str
    at: Seconds
    vram_gb: Amount | None = None
    torch_vram_gb: Amount | None = None
    """Its peaks, by NVML and by torch."""


class OutputKept(Data):
    """What an output node of the running workflow showed: a file of the lane's folder, or text."""

    type: Literal["output_kept"] = "output_kept"
    node_id: str
    node: str
    file: OutputFile | None = None
    text: str | None = None
    position: int = 1
    """Among all that its node showed."""
    sha256: str = ""
    """Of a picture's pixels, since its file also holds the workflow; else of the content."""
    rest_sha256: str | None = None
    """Of what was cut off a long text."""


class GoldenCompared(Data):
    """An output of the running workflow against its golden. Either may be absent."""

    type: Literal["golden_compared"] = "golden_compared"
    node_id: str
    node: str
    position: int
    verdict: GoldenVerdict
    amount: Amount | None = None
    tolerance: Amount | None = None
    old: OutputFile | None = None
    new: OutputFile | None = None
    """Of an animation, the frame that differs most. Else the output itself is shown."""
    difference: OutputFile | None = None
    text: str | None = None
    """The golden's."""
    detail: str | None = None
    """The texts' difference, by lines."""


class Sampled(Data):
    """The server's process tree, `at` seconds into the running workflow."""

    type: Literal["sampled"] = "sampled"
    at: Seconds
    ram_gb: Amount
    cpu_cores: Amount
    total_ram_gb: Amount
    vram_gb: Amount | None = None
    """The peak since the last sample."""


class Recorded(Data):
    type: Literal["recorded"] = "recorded"
    frames: tuple[Seconds, ...]
    seconds: Seconds


class WorkflowEnded(Data):
    type: Literal["workflow_ended"] = "workflow_ended"
    workflow: str
    status: WorkflowStatus
    seconds: Seconds = 0
    error: str | None = None
    nodes_ran: tuple[str, ...] = ()
    runs: int = 1
    """How often it was queued, under --repeat. `seconds` are the first run's."""


class Document(Data):
    """A small file of the lane's folder. It travels as an event so that it is masked, and outlives the lane."""

    type: Literal["document"] = "document"
    name: Annotated[str, StringConstraints(pattern=r"^(crash_dump\.log|models\.json|javascript\.json)$")]
    text: str


class NodeTrials(Data):
    node: str
    runs: int = 0
    untried: int = 0
    """Variations that were left."""
    obstacle: str | None = None
    """Why it did not run, as words that follow its name."""


class Exercised(Data):
    type: Literal["exercised"] = "exercised"
    nodes: tuple[NodeTrials, ...]


class SecretsFound(Data):
    """Values of widgets that are named like `api_key`. The host masks them from here on, and stores no such event."""

    type: Literal["secrets_found"] = "secrets_found"
    values: tuple[str, ...]


class NetworkAsked(Data):
    """The runner waits for the host to cut the lane off, or to connect it again."""

    type: Literal["network_asked"] = "network_asked"
    number: int
    cut: bool


class LevelsEnded(Data):
    """The runner's last event."""

    type: Literal["ladder_ended"] = "ladder_ended"


LaneEvent = (
    Step
    | Log
    | Found
    | LevelStarted
    | LevelEnded
    | EnvironmentSeen
    | ServerSeen
    | WorkflowStarted
    | NodeStarted
    | NodeEnded
    | OutputKept
    | GoldenCompared
    | Sampled
    | Recorded
    | WorkflowEnded
    | Document
    | Exercised
    | SecretsFound
    | NetworkAsked
    | LevelsEnded
)
Event = RunStarted | RunPlanned | ImagesChosen | LayerUsed | LaneReused | Replayed | ScenariosRan | RunEnded | LaneEvent


class Entry(Data):
    """A line of events.jsonl: its number, its time in seconds from the start, and the event."""

    n: int
    t: Seconds
    event: Annotated[Event, Field(discriminator="type")]


class LaneEntry(Data):
    """A line of the runner's own file. A lane can't say what only the host may."""

    n: int
    t: Seconds
    event: Annotated[LaneEvent, Field(discriminator="type")]
