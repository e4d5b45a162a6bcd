"""results.json."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from comfy_test.model.base import Data
from comfy_test.model.event import GoldenVerdict, NodeTrials, ScenariosRan, WorkflowStatus
from comfy_test.model.finding import Finding

Verdict = Literal["passed", "failed", "broken"]
LevelStatus = Literal["passed", "failed", "skipped", "broken"]


class LevelResult(Data):
    name: str
    status: LevelStatus
    seconds: float = 0
    reason: str | None = None


class Usage(Data):
    peak: float
    avg: float


class NodeVram(Data):
    """A node's peaks."""

    node_id: str
    node: str
    vram_gb: float | None = None
    torch_vram_gb: float | None = None


class Resources(Data):
    ram: Usage
    cpu: Usage
    """In cores."""
    total_ram_gb: float
    samples: int
    vram: Usage | None = None
    torch_vram_peak: float | None = None
    node_vram: tuple[NodeVram, ...] | None = None

    @model_serializer(mode="wrap")
    def _without_absent_vram(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialise(self).items() if value is not None}


class Output(Data):
    name: str
    """`node id-position`."""
    node: str
    file: str | None = None
    """From the lane's folder."""
    text: str | None = None
    sha256: str


class GoldenResult(Data):
    name: str
    """As the output's."""
    node: str
    verdict: GoldenVerdict
    amount: float | None = None
    tolerance: float | None = None


class WorkflowResult(Data):
    name: str
    status: WorkflowStatus
    duration_seconds: float = 0
    error: str | None = None
    hardware: dict[str, str] | None = None
    resources: Resources | None = None
    outputs: tuple[Output, ...] = ()
    goldens: tuple[GoldenResult, ...] = ()
    runs: int = 0

    @model_serializer(mode="wrap")
    def _without_absent_resources(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialise(self).items() if key != "resources" or value}


class Summary(Data):
    total: int
    passed: int
    failed: int
    skipped: int


class Nodes(Data):
    """The pack's own node types."""

    registered: tuple[str, ...] = ()
    ran: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{len(self.ran)} of {len(self.registered)} nodes ran"


class PackageChange(Data):
    name: str
    before: str | None
    after: str | None


class Provenance(Data):
    """What was really installed and run. What the run didn't get as far as is null."""

    comfy_test_version: str
    python_version: str | None = None
    torch_version: str | None = None
    torch_triple: dict[str, str | None] | None = None
    install_mode: str = "fresh"
    """Or `layer` with a dependency layer, or `watch` in a lane that --watch kept from an earlier run."""
    dependency_layer: str | None = None
    install_as: str
    levels: tuple[str, ...]
    image: str | None = None
    image_id: str | None = None
    image_digest: str | None = None
    sidecar_image_id: str | None = None
    comfyui_source: str | None = None
    comfyui_date: str | None = None
    frontend_version: str | None = None
    seed: int | None = None
    uncommitted_changes: bool = False
    peer_packs: dict[str, str | None] = {}
    package_changes: tuple[PackageChange, ...] = ()
    packages: dict[str, str] = {}


class Replay(Data):
    of: str
    """The id of the run that this one repeats."""
    was: str
    same_pack: bool
    not_reproduced: tuple[str, ...]


class TestResult(Data):
    __test__ = False

    schema_version: int = Field(default=1, alias="schema")
    pack: str
    lane: str
    platform: str
    verdict: Verdict
    success: bool
    reason: str | None = None
    """Why the run was broken or cut short."""
    interrupted: bool = False
    replay: Replay | None = None
    commit_hash: str | None
    commit_time: int | None = None
    timestamp: str
    duration_seconds: float
    run_id: str
    run_url: str | None
    hardware: dict[str, str]
    comfyui_version: str | None
    comfyui_commit: str | None
    summary: Summary
    nodes: Nodes
    level_results: tuple[LevelResult, ...]
    findings: tuple[Finding, ...]
    workflows: tuple[WorkflowResult, ...]
    exercised: tuple[NodeTrials, ...] = ()
    scenarios: ScenariosRan | None = None
    provenance: Provenance
