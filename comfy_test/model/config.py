"""comfy-test.toml, in every dialect. Old spellings are rewritten on the way in, so the fields are today's."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator
from pydantic_core import PydanticCustomError

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.model.base import Data

CONFIG_FILE_NAMES = ("comfy-test.toml",)
CONFIG_SCHEMA = 1
InstallRoute = Literal["git", "manager", "registry"]


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _no_boolean(value: Any) -> Any:
    """pydantic would take `timeout = true` for one second."""
    if isinstance(value, bool):
        raise PydanticCustomError("int_type", "Input should be a number")
    return value


def _as_lane_table(value: Any) -> Any:
    return {"lanes": value} if isinstance(value, list | str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_one_or_many, json_schema_input_type=str | tuple[str, ...])]
Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]
DebianPackage = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9+.-]+$")]
DebianPackages = Annotated[
    tuple[DebianPackage, ...],
    BeforeValidator(_one_or_many, json_schema_input_type=DebianPackage | tuple[DebianPackage, ...]),
]
LaneChoice = Annotated[
    dict[str, Annotated[bool | Names, Field(union_mode="left_to_right")]], BeforeValidator(_as_lane_table)
]


class Table(Data):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @classmethod
    def key_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        plain = {plain_key(key): value for key, value in table.items()}
        if len(plain) < len(table):
            twice = next(key for key in table if plain_key(key) in map(plain_key, set(table) - {key}))
            raise ConfigError(f"The key '{twice}' is given twice, in two spellings. Keep one.")
        for key in table:
            if plain_key(key) not in cls.key_names():
                raise unknown_key(key, cls.key_names())
        return plain


class Excluding(Table):
    exclude: Names


Selection = Excluding | Names
"""A list of names, `"all"`, `"none"`, or what to leave out."""


class WorkflowConfig(Table):
    cpu: Selection | None = None
    """What runs on CPU lanes."""
    cuda: Selection | None = None
    """What runs on CUDA lanes."""
    gpu: Selection | None = None
    """The old name of `cuda`."""
    rocm: Selection | None = None
    """Read, though no lane uses it."""
    timeout: Annotated[int, Field(gt=0), BeforeValidator(_no_boolean)] = 3600
    """Seconds per workflow."""
    run: Selection | None = None
    """Replaces the discovered set."""
    files: Names = ()
    """The workflows, if ComfyUI's template folders have none."""
    file: Names = ()
    """The same as `files`."""
    screenshot: Selection | bool | None = None
    """No effect: every workflow is captured."""


class PlatformTestConfig(Table):
    enabled: bool | None = None
    """Overrides the list of lanes."""
    skip_workflow: bool = False
    """Skips both execution levels on this lane."""
    debian_packages: DebianPackages = ()
    """Added to those of [test], on this lane."""
    compiler: bool | None = None
    """In place of that of [test]."""
    cuda_toolkit: bool | None = None
    """In place of that of [test]."""
    comfyui_portable_version: str | None = None
    """A release tag, or `latest`."""


class CoverageConfig(Table):
    inputs: dict[str, dict[str, Annotated[tuple[str, ...], Field(min_length=1)]]] = {}
    """For a node type and an input, the values that workflows must use."""


class JavascriptConfig(Table):
    namespaces: Names = ()
    """Further name prefixes that the pack owns."""


class VerificationConfig(Table):
    expected_nodes: Names = ()
    """Node ids that must register."""


Tolerance = Annotated[float, Field(ge=0, le=255, allow_inf_nan=False), BeforeValidator(_no_boolean)]


class WorkflowGoldens(Table):
    tolerance: Tolerance | None = None
    """In place of the overall one."""
    enabled: bool = True
    """Whether it has goldens at all."""


class GoldensConfig(Table):
    tolerance: Tolerance = 1.5
    """How far a picture may lie from its golden: levels of 255, as a mean over the worst square of 8 by 8 pixels."""
    workflows: dict[str, WorkflowGoldens] = {}
    """By a workflow's name."""

    def of(self, workflow: str) -> WorkflowGoldens:
        return self.workflows.get(workflow, WorkflowGoldens())


def model_path(given: str) -> str:
    """With forward slashes. It names a folder under models/, and a file in it."""
    parts = given.strip().replace("\\", "/").removeprefix("models/").split("/")
    if len(parts) < 2 or any(part in ("", ".", "..") or min(part) < " " or ":" in part for part in parts):
        raise ConfigError(f"'{given}' is no place for a model. Name a folder and a file, such as \"vae/name.pt\".")
    return "/".join(parts)


ModelPath = Annotated[str, AfterValidator(model_path)]


class ModelConfig(Table):
    url: Annotated[Trimmed, Field(pattern=r"^https?://\S+$")] | None = None
    huggingface: Annotated[Trimmed, Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")] | None = None
    """A repository, as `owner/name`, in place of `url`."""
    file: Trimmed | None = None
    """Its path in that repository. By default, its own file name."""
    revision: Trimmed = "main"
    sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$"), BeforeValidator(_folded)]

    @model_validator(mode="after")
    def _one_source(self) -> ModelConfig:
        if (self.url is None) == (self.huggingface is None) or (self.url and self.file):
            raise ConfigError("A model under [test.models] takes either `url`, or `huggingface` and `file`.")
        return self


class IgnoreRule(Table):
    code: Annotated[str, AfterValidator(lambda code: plain_key(code).replace("_", "-"))]
    node: str | None = None
    """Only findings about this node type."""


def _as_rule(value: Any) -> Any:
    return {"code": value} if isinstance(value, str) else value


def _as_rules(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


class PeerPack(Table):
    repo: Trimmed
    """`owner/repo`, or a git URL."""
    tag: Trimmed | None = None
    branch: Trimmed | None = None
    commit: Annotated[str, BeforeValidator(_folded)] | None = None


def _as_peer(value: Any) -> Any:
    return {"repo": value} if isinstance(value, str) else value


Peer = Annotated[PeerPack, BeforeValidator(_as_peer, json_schema_input_type=str | PeerPack)]


class ExerciseConfig(Table):
    seconds: Annotated[int, Field(gt=0), BeforeValidator(_no_boolean)] = 300
    """The budget for running nodes."""
    node_seconds: Annotated[int, Field(gt=0), BeforeValidator(_no_boolean)] = 30
    """The most for one run of one node."""
    skip: Names = ()
    """Node ids to leave alone."""


class TestConfig(Table):
    """The [test] table."""

    __test__ = False

    levels: Names | None = None
    """Level names, or `"all"`. Their order is ignored."""
    comfyui_version: Annotated[Trimmed, Field(min_length=1)] = "latest"
    """`latest`, a tag, a branch or a full commit SHA."""
    python_version: Names = ()
    """Such as `"3.12"`. A list runs the lane once for each."""
    draw_one_python: bool = False
    """Runs only one of `python_version`, drawn at random; with no list, one of all that there are."""
    torch_version: Annotated[str, BeforeValidator(_folded)] | None = None
    """A release, `latest`, or `torch/torchvision/torchaudio`."""
    frontend_version: Annotated[str, BeforeValidator(_folded)] | None = None
    """A release of comfyui-frontend-package, or `latest`, in place of the one that ComfyUI pins."""
    comfyui_args: Names = ()
    """Further arguments for ComfyUI's main.py."""
    extra_pip_indices: Names = ()
    """An `--extra-index-url` each."""
    debian_packages: DebianPackages = ()
    """Added to the lane's image, such as `ffmpeg`."""
    compiler: bool = False
    """Adds gcc, g++ and make to the lane's image."""
    cuda_toolkit: bool = False
    """Adds nvcc, CUDA's headers and a compiler to the image of a CUDA lane."""
    models: dict[ModelPath, ModelConfig] = {}
    """What --download-models fetches, by its path under ComfyUI's models folder."""
    install_as: Annotated[InstallRoute, BeforeValidator(_folded)] = "git"
    """The install route."""
    res: Annotated[int, Field(ge=240, le=4320)] = 1080
    """The browser's height; its width is 16/9 of that."""
    custom: Annotated[Trimmed, Field(min_length=1)] | None = None
    """A hook file, from the pack's root. Setting it adds the `custom` level."""
    strict: bool = False
    """Warnings fail the run."""
    ignore: Annotated[
        tuple[Annotated[IgnoreRule, BeforeValidator(_as_rule, json_schema_input_type=str | IgnoreRule)], ...],
        BeforeValidator(_as_rules),
    ] = ()
    """Findings to turn into notes: a code, or `{ code = "...", node = "..." }`."""
    publish: Annotated[bool, BeforeValidator(_folded, json_schema_input_type=bool | Literal["true", "false"])] = True
    """Read by the CI workflow alone."""
    name: str | None = None
    """No effect: a pack's name is its folder's."""
    timeout: int | None = None
    """No effect: see `workflows.timeout`."""
    cpu_only: bool | None = None
    """No effect."""
    platforms: LaneChoice | None = None
    """The lanes for CI: `platforms = [...]`, or a boolean for each lane key."""
    lanes: LaneChoice | None = None
    """The lanes for CI: `lanes = [...]`."""
    workflows: WorkflowConfig | None = None
    workflow: WorkflowConfig | None = None
    """The old name of `workflows`."""
    coverage: CoverageConfig = CoverageConfig.model_construct()
    javascript: JavascriptConfig = JavascriptConfig.model_construct()
    verification: VerificationConfig = VerificationConfig.model_construct()
    goldens: GoldensConfig = GoldensConfig.model_construct()
    exercise: ExerciseConfig = ExerciseConfig.model_construct()
    neighbours: Annotated[
        tuple[Peer, ...], BeforeValidator(_as_rules, json_schema_input_type=Peer | tuple[Peer, ...])
    ] = ()
    """Packs to be tested beside, as with --with."""

    @property
    def workflow_table(self) -> WorkflowConfig:
        return self.workflows or self.workflow or WorkflowConfig()


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


FolderName = Annotated[str, StringConstraints(pattern=r"^[^/\\:.][^/\\:]*$")]
VariableName = Annotated[str, StringConstraints(pattern=r"^[^=\s]+$")]


class ConfigFile(Table):
    """comfy-test.toml. [test] may also hold a table for each lane, under the lane's key."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    test: TestConfig = TestConfig.model_construct()
    env_vars: dict[
        VariableName, Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
    ] = {}
    """Set for the install and for ComfyUI."""
    node_packs: dict[FolderName, Peer] = {}
    """Other packs to install, by folder name."""


def home_of(key: str) -> str | None:
    """Where a key of ours belongs. In TOML, a line that is added in the wrong place joins the wrong table."""
    homes: dict[str, type[Table]] = {
        "at the top of the file, outside [test]": ConfigFile,
        "under [test]": TestConfig,
        "under [test.workflows]": WorkflowConfig,
        "under a lane's table, such as [test.linux]": PlatformTestConfig,
        "under [test.coverage]": CoverageConfig,
        "under [test.javascript]": JavascriptConfig,
        "under [test.verification]": VerificationConfig,
        "under [test.goldens]": GoldensConfig,
        "under [test.exercise]": ExerciseConfig,
    }
    return next((home for home, table in homes.items() if plain_key(key) in table.key_names()), None)


def unknown_key(key: str, known: list[str]) -> ConfigError:
    if home := home_of(key):
        return ConfigError(f"The key '{key}' is in the wrong table. It belongs {home}.")
    return unknown_name("key", key, known)
