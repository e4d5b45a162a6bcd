"""The format of results.json, which holds the verdict, the findings and the measurements of one lane."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, computed_field, model_serializer

from comfy_test.model.base import Data
from comfy_test.model.event import GoldenVerdict, NodeTrials, PytestCase, ScenariosRan, WorkflowStatus
from comfy_test.model.finding import Finding, counted, listed
from comfy_test.model.workflow import StandIns

Verdict = Literal["passed", "failed", "broken"]
LevelStatus = Literal["passed", "failed", "skipped", "broken"]


class LevelResult(Data):
    """The status and the duration of one level."""

    name: str
    status: LevelStatus
    seconds: float = 0
    reason: str | None = None
    next_step: str | None = None


class Usage(Data):
    """The peak and the average use of one resource during a workflow."""

    peak: float
    avg: float


class NodeVram(Data):
    """The peak VRAM of one node, as NVML and torch measured it."""

    node_id: str
    node: str
    vram_gb: float | None = None
    torch_vram_gb: float | None = None


class Resources(Data):
    """The RAM, CPU and VRAM that the server used during one workflow."""

    ram: Usage
    cpu: Usage
    """The CPU use, in cores."""
    total_ram_gb: float
    samples: int
    vram: Usage | None = None
    torch_vram_peak: float | None = None
    node_vram: tuple[NodeVram, ...] | None = None

    @model_serializer(mode="wrap")
    def _without_absent_vram(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialise(self).items() if value is not None}


class Output(Data):
    """One file or text that an output node of a workflow showed."""

    name: str
    """The output's name, as `node id-position`."""
    node: str
    file: str | None = None
    """The file's path, relative to the lane's folder."""
    text: str | None = None
    sha256: str


class GoldenResult(Data):
    """The result of comparing one output with its golden."""

    name: str
    """The name of the output, as in `Output.name`."""
    node: str
    verdict: GoldenVerdict
    amount: float | None = None
    tolerance: float | None = None


class WorkflowResult(Data):
    """The status, the duration, the resource use and the outputs of one workflow."""

    name: str
    status: WorkflowStatus
    duration_seconds: float = 0
    error: str | None = None
    next_step: str | None = None
    hardware: dict[str, str] | None = None
    resources: Resources | None = None
    outputs: tuple[Output, ...] = ()
    goldens: tuple[GoldenResult, ...] = ()
    runs: int = 0
    stand_ins: StandIns | None = None

    @property
    def mark(self) -> str:
        """The mark that reports show beside a workflow's status, such as `on stand-in models`, or else nothing."""
        return self.stand_ins.label if self.stand_ins else ""

    @model_serializer(mode="wrap")
    def _without_absent_resources(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialise(self).items() if key != "resources" or value}


def stand_in_counts(runs: Sequence[StandIns]) -> list[str]:
    """Return how many of these runs of workflows had each kind of stand-in, such as `2 ran on stand-in models`."""
    counts = {
        "ran on stand-in models": sum(bool(each.models) for each in runs),
        "ran in part": sum(bool(each.left_out) for each in runs),
        "ran with stand-in previews": sum(bool(each.replaced) for each in runs),
    }
    return [f"{count} {words}" for words, count in counts.items() if count]


def pytest_counts(tests: Sequence[PytestCase]) -> list[str]:
    """Return the words for how many of the pack's own tests passed, or nothing if none ran."""
    statuses = [test.status for test in tests if test.status != "skipped"]
    return [f"{statuses.count('passed')} of {counted(len(statuses), 'test')} passed"] if statuses else []


class Summary(Data):
    """The numbers of workflows that passed, failed and were skipped."""

    total: int
    passed: int
    failed: int
    skipped: int

    def __str__(self) -> str:
        skips = f" ({self.skipped} skipped)" if self.skipped else ""
        return f"{self.passed} of {counted(self.total, 'workflow')} passed{skips}"


class Nodes(Data):
    """The node types that the pack registered, and those of them that ran."""

    registered: tuple[str, ...] = ()
    ran: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{len(self.ran)} of {len(self.registered)} nodes ran" if self.registered else "the pack has no node"

    def were_listed(self, levels: Collection[str]) -> bool:
        """Return whether a run that finished these levels loaded the pack, so that its nodes are known."""
        return bool(self.registered) or "registration" in levels

    def caveat(self, levels: Collection[str]) -> str | None:
        """Return why the pass of a run that finished these levels says nothing about the nodes, or else None."""
        if not self.were_listed(levels):
            return "the pack was not loaded"
        return "no node ran" if self.registered and not self.ran else None


SkipKind = Literal["level", "workflow", "node"]


class Skip(Data):
    """The levels, workflows or nodes that did not run for one reason."""

    kind: SkipKind
    names: tuple[str, ...]
    reason: str
    next_step: str | None = None
    mark: str = ""
    """For workflows that were tried with stand-ins, the words that say so."""

    @property
    def subject(self) -> str:
        """What was skipped, such as `node Blur` or `5 nodes (A, B, C and 2 more)`."""
        mark = f", {self.mark}" if self.mark else ""
        if not self.names[1:]:
            return f"{self.kind} {self.names[0]}{mark}"
        return f"{counted(len(self.names), self.kind)} ({listed(self.names, 3)}){mark}"

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}"


class PackageChange(Data):
    """A package that installing the pack added, changed or removed, with its version before and after."""

    name: str
    before: str | None
    after: str | None


class Provenance(Data):
    """The versions and images that the run really used. What the run did not reach is null."""

    comfy_test_version: str
    python_version: str | None = None
    torch_version: str | None = None
    torch_triple: dict[str, str | None] | None = None
    install_mode: str = "fresh"
    """`fresh`; `layer` with a dependency layer; or `watch` in a lane that --watch reused."""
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
    """The earlier run that this run repeats, and what could not be reproduced of it."""

    of: str
    """The id of the run that this one repeats."""
    was: str
    same_pack: bool
    not_reproduced: tuple[str, ...]


class TestResult(Data):
    """The result of testing a pack in one lane, which is the content of results.json."""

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
    strict: bool = False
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
    tests: tuple[PytestCase, ...] = ()
    """The pack's own tests, which the `pytest` level ran."""
    scenarios: ScenariosRan | None = None
    provenance: Provenance

    @property
    def loaded(self) -> bool:
        """Whether ComfyUI loaded the pack, so that its nodes are known."""
        return self.nodes.were_listed(self.provenance.levels)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def caveat(self) -> str | None:
        """Why a pass says nothing about the pack's nodes, as words that follow "passed, but"."""
        return self.nodes.caveat(self.provenance.levels) if self.verdict == "passed" else None

    @property
    def tone(self) -> str:
        """The status whose colour the verdict is shown in. A pass with a caveat is never green."""
        return "skipped" if self.caveat else self.verdict

    @property
    def basis(self) -> list[str]:
        """The counts that the verdict rests on, such as `2 of 3 nodes ran`. What the run did not learn is left out."""
        summary, passed = self.summary, self.verdict == "passed"
        facts = [str(self.nodes)] if self.nodes.registered or (passed and self.loaded) else []
        if summary.passed or summary.failed or (passed and self.loaded and summary.total):
            facts.append(str(summary))
        ran = [flow.stand_ins for flow in self.workflows if flow.stand_ins and flow.status != "skipped"]
        return facts + pytest_counts(self.tests) + stand_in_counts(ran)

    @property
    def failed_by_warnings(self) -> bool:
        """Whether the run would have passed if it had not been strict."""
        severities = {found.severity for found in self.findings}
        return self.strict and "warning" in severities and "error" not in severities and not self.summary.failed

    @computed_field  # type: ignore[prop-decorator]
    @property
    def skips(self) -> tuple[Skip, ...]:
        """Everything that did not run, grouped by its reason and its next step."""
        groups: dict[tuple[SkipKind, str, str | None, str], list[str]] = {}
        marks = {("workflow", flow.name): flow.mark for flow in self.workflows}
        for kind, name, reason, step in self._skipped():
            key = (kind, reason or "no reason was recorded", step, marks.get((kind, name), ""))
            groups.setdefault(key, []).append(name)
        return tuple(
            Skip(kind=kind, names=tuple(names), reason=reason, next_step=step, mark=mark)
            for (kind, reason, step, mark), names in groups.items()
        )

    def _skipped(self) -> Iterator[tuple[SkipKind, str, str | None, str | None]]:
        levels = {level.name: level for level in self.level_results}
        yield from (("level", e.name, e.reason, e.next_step) for e in levels.values() if e.status == "skipped")
        yield from (("workflow", e.name, e.error, e.next_step) for e in self.workflows if e.status == "skipped")
        trials, ran, exercise = {each.node: each for each in self.exercised}, {*self.nodes.ran}, levels.get("exercise")
        reason, step = "not reached by any workflow", "Add a workflow that uses the node, or run the level `exercise`."
        if self.reason:
            reason, step = "the run ended early", ""
        elif exercise and (trials or exercise.status != "skipped"):
            reason += ", and left out of `exercise`"
            step = "Add a workflow that uses the node, or check `skip` under [test.exercise]."
        elif exercise:
            reason += ", and `exercise` was skipped"
            step = exercise.next_step or "Add a workflow that uses the node."
        for node in (node for node in self.nodes.registered if node not in ran):
            if (tried := trials.get(node)) and tried.obstacle:
                yield "node", node, tried.obstacle, tried.next_step or "Add a workflow that uses the node."
            else:
                yield "node", node, reason, step or None
