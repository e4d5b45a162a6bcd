"""The schema of comfy-test.toml. Older spellings are rewritten during validation, so the fields use current names."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator
from pydantic_core import PydanticCustomError

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.model.base import Data
from comfy_test.model.secrets import without_credentials

CONFIG_FILE_NAMES = ("comfy-test.toml",)
CONFIG_SCHEMA = 1
InstallRoute = Literal["git", "manager", "registry"]


def plain_key(key: str) -> str:
    """Return a config key in its normal form: trimmed, in lower case, and with `_` instead of `-`."""
    return key.strip().lower().replace("-", "_")


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _no_boolean(value: Any) -> Any:
    """Reject a boolean, because pydantic would read `timeout = true` as one second."""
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
    """A table of the config. It accepts a key in any letter case and with `-` or `_`, and rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @classmethod
    def key_names(cls) -> list[str]:
        """Return the keys that this table accepts, as they are written in the file."""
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
    """A selection of all workflows except those that `exclude` names."""

    exclude: Names


Selection = Excluding | Names
"""A choice of workflows: a list of names, `"all"`, `"none"`, or a table of names to exclude."""


class WorkflowConfig(Table):
    """The [test.workflows] table, which says which workflows run and for how long."""

    cpu: Selection | None = None
    """The workflows that run on CPU lanes."""
    cuda: Selection | None = None
    """The workflows that run on CUDA lanes."""
    gpu: Selection | None = None
    """The old name of `cuda`."""
    rocm: Selection | None = None
    """The workflows for ROCm. The key is accepted, but no lane uses it."""
    timeout: Annotated[int, Field(gt=0), BeforeValidator(_no_boolean)] = 3600
    """The time limit for one workflow, in seconds."""
    must_run: Names = ()
    """The workflows that fail the run if they are skipped: their names, or `"all"`."""
    run: Selection | None = None
    """The workflows to use instead of those that comfy-test discovers."""
    files: Names = ()
    """The workflow files to use if the pack has none in ComfyUI's template folders."""
    file: Names = ()
    """Another name for `files`."""
    screenshot: Selection | bool | None = None
    """This key has no effect, because every workflow gets a screenshot."""


class PlatformTestConfig(Table):
    """The table of one lane, such as [test.linux]."""

    enabled: bool | None = None
    """Whether this lane runs, whatever the list of lanes says."""
    skip_workflow: bool = False
    """Whether to skip both execution levels on this lane."""
    debian_packages: DebianPackages = ()
    """Debian packages to add on this lane, in addition to those under [test]."""
    compiler: bool | None = None
    """The value that replaces `compiler` of [test] on this lane."""
    cuda_toolkit: bool | None = None
    """The value that replaces `cuda_toolkit` of [test] on this lane."""
    comfyui_portable_version: str | None = None
    """The release of the portable bundle: a tag, or `latest`."""


class CoverageConfig(Table):
    """The [test.coverage] table, which adds requirements to the `coverage` level."""

    inputs: dict[str, dict[str, Annotated[tuple[str, ...], Field(min_length=1)]]] = {}
    """For a node type and an input, the values that workflows must use."""


class JavascriptConfig(Table):
    """The [test.javascript] table, which configures the static rules for the pack's scripts."""

    namespaces: Names = ()
    """Further name prefixes that the pack owns."""


class VerificationConfig(Table):
    """The [test.verification] table, which adds requirements to the `registration` level."""

    expected_nodes: Names = ()
    """Node ids that must register."""


Tolerance = Annotated[float, Field(ge=0, le=255, allow_inf_nan=False), BeforeValidator(_no_boolean)]


class WorkflowGoldens(Table):
    """The settings for the golden outputs of one workflow."""

    tolerance: Tolerance | None = None
    """The value that replaces `tolerance` of [test.goldens] for this workflow."""
    enabled: bool = True
    """Whether this workflow has golden outputs."""


class GoldensConfig(Table):
    """The [test.goldens] table, which says how outputs are compared with their goldens."""

    tolerance: Tolerance = 1.5
    """How much an image may differ from its golden: the mean, in levels of 255, over the worst 8 by 8 pixels."""
    workflows: dict[str, WorkflowGoldens] = {}
    """Settings for single workflows, by workflow name."""

    def of(self, workflow: str) -> WorkflowGoldens:
        """Return the settings of one workflow, or the defaults if the config has none for it."""
        return self.workflows.get(workflow, WorkflowGoldens())


def model_path(given: str) -> str:
    """Return a model's path under models/ with forward slashes. Raise ConfigError unless it has a folder and a file."""
    parts = given.strip().replace("\\", "/").removeprefix("models/").split("/")
    if len(parts) < 2 or any(part in ("", ".", "..") or min(part) < " " or ":" in part for part in parts):
        raise ConfigError(f"'{given}' is not a valid model path. Name a folder and a file, such as \"vae/name.pt\".")
    return "/".join(parts)


ModelPath = Annotated[str, AfterValidator(model_path)]


class ModelConfig(Table):
    """An entry of [test.models], which says where a model comes from and which hash it must have."""

    url: Annotated[Trimmed, Field(pattern=r"^https?://\S+$")] | None = None
    huggingface: Annotated[Trimmed, Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")] | None = None
    """A Hugging Face repository, as `owner/name`, to use instead of `url`."""
    file: Trimmed | None = None
    """The model's path in that repository. The default is the model's file name."""
    revision: Trimmed = "main"
    path: Annotated[Trimmed, Field(min_length=1)] | None = None
    """A small file that the pack ships, relative to the pack's root, to use instead of a download."""
    sha256: Annotated[Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")] | None, BeforeValidator(_folded)] = None
    """The file's hash. A model that is downloaded must have one."""

    @model_validator(mode="after")
    def _one_source(self) -> ModelConfig:
        if [self.url, self.huggingface, self.path].count(None) != 2 or (self.file and not self.huggingface):
            raise ConfigError("A model under [test.models] takes either `url`, or `huggingface` and `file`, or `path`.")
        if not (self.sha256 or self.path):
            source = without_credentials(self.url or str(self.huggingface))
            raise ConfigError(f"Under [test.models], the model from {source} lacks the key 'sha256'.")
        return self


class IgnoreRule(Table):
    """An entry of `ignore`, which turns the findings that have a code into notes."""

    code: Annotated[str, AfterValidator(lambda code: plain_key(code).replace("_", "-"))]
    node: str | None = None
    """If set, the rule applies only to findings about this node type."""


def _as_rule(value: Any) -> Any:
    return {"code": value} if isinstance(value, str) else value


def _as_rules(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


class PeerPack(Table):
    """Another pack to install from git, optionally at a tag, a branch or a commit."""

    repo: Trimmed
    """The pack's repository, as `owner/repo` or a git URL."""
    tag: Trimmed | None = None
    branch: Trimmed | None = None
    commit: Annotated[str, BeforeValidator(_folded)] | None = None


def _as_peer(value: Any) -> Any:
    return {"repo": value} if isinstance(value, str) else value


Peer = Annotated[PeerPack, BeforeValidator(_as_peer, json_schema_input_type=str | PeerPack)]


class ExerciseConfig(Table):
    """The [test.exercise] table, which limits how nodes are run in generated graphs."""

    seconds: Annotated[int, Field(gt=0), BeforeValidator(_no_boolean)] = 300
    """The total time for running nodes, in seconds."""
    node_seconds: Annotated[int, Field(gt=0), BeforeValidator(_no_boolean)] = 30
    """The time limit for one run of one node, in seconds."""
    skip: Names = ()
    """The ids of nodes that must not be run."""
    simulated_gpu: bool = True
    """Whether a Linux CPU lane runs a graph again on the simulated GPU if it uses a model or asks for a device."""


class PytestConfig(Table):
    """The [test.pytest] table, which says how the pack's own tests are run."""

    args: Names = ()
    """The arguments for pytest, such as `["tests/unit", "-m", "not slow"]`. By default, the folders with tests."""
    seconds: Annotated[int, Field(gt=0, le=3600), BeforeValidator(_no_boolean)] = 600
    """The time limit for the whole suite, in seconds."""


class StandInsConfig(Table):
    """The [test.stand_ins] table, which says how workflows run on stand-in models."""

    families: dict[str, Annotated[str, BeforeValidator(_folded)]] = {}
    """The family of a model whose name does not tell it, by the name that the workflows use."""
    seconds: Annotated[int, Field(gt=0), BeforeValidator(_no_boolean)] = 120
    """The time after which a workflow on stand-in models is given up and counts as not run, in seconds."""


def _count_or_share(value: Any) -> Any:
    text = value.replace(" ", "") if isinstance(value, str) else ""
    if re.fullmatch(_PERCENTAGE, text):
        return text
    if type(value) is int and value >= 0:
        return value
    raise ConfigError(f'`min_nodes_run` is {value!r}. Give a count such as 5, or a whole percentage such as "80%".')


_PERCENTAGE = r"^(100|[1-9][0-9]?)%$"
CountOrShare = Annotated[
    Annotated[int, Field(ge=0)] | Annotated[str, Field(pattern=_PERCENTAGE)], BeforeValidator(_count_or_share)
]


_Ref = Annotated[Trimmed, Field(min_length=1)]
_Route = Annotated[InstallRoute, BeforeValidator(_folded)]


class TestConfig(Table):
    """The [test] table, which says what is tested and in which environment."""

    __test__ = False

    levels: Names | None = None
    """The names of the levels to run. `"default"` and `"all"` stand for those groups. The order is ignored."""
    comfyui_version: Annotated[tuple[_Ref, ...], Field(min_length=1)] | _Ref = "latest"
    """The version of ComfyUI: `latest`, `oldest`, a tag, a branch or a full commit SHA. A list runs each of them."""
    python_version: Names = ()
    """The version of Python, such as `"3.12"`. With a list, the lane runs once for each version."""
    draw_one_python: bool = False
    """Whether to run only one version, chosen at random from `python_version` or else from all supported ones."""
    torch_version: Annotated[str, BeforeValidator(_folded)] | None = None
    """The version of torch: a release, `latest`, or three releases as `torch/torchvision/torchaudio`."""
    frontend_version: Annotated[str, BeforeValidator(_folded)] | None = None
    """A release of comfyui-frontend-package, or `latest`, in place of the one that ComfyUI pins."""
    comfyui_args: Names = ()
    """Further arguments for ComfyUI's main.py."""
    extra_pip_indices: Names = ()
    """Further package indexes. The installer gets each one as an `--extra-index-url`."""
    debian_packages: DebianPackages = ()
    """Debian packages to add to the lane's image, such as `ffmpeg`."""
    compiler: bool = False
    """Whether to add gcc, g++ and make to the lane's image."""
    cuda_toolkit: bool = False
    """Whether to add nvcc, CUDA's headers and a compiler to the image of a CUDA lane."""
    models: dict[ModelPath, ModelConfig] = {}
    """The models that the pack ships or that --download-models fetches, each by its path under models/."""
    install_as: Annotated[tuple[_Route, ...], Field(min_length=1)] | _Route = "git"
    """How the pack is installed: `git`, `manager` or `registry`. With a list, the lane runs once for each."""
    res: Annotated[int, Field(ge=240, le=4320)] = 1080
    """The height of the browser's window in pixels. The width is 16/9 of the height."""
    custom: Annotated[Trimmed, Field(min_length=1)] | None = None
    """The path of a hook file, relative to the pack's root. Setting it adds the `custom` level."""
    strict: bool = False
    """Whether warnings fail the run."""
    min_nodes_run: CountOrShare | None = None
    """The run fails if fewer of the pack's nodes ran: a count, or a percentage such as `"80%"`."""
    ignore: Annotated[
        tuple[Annotated[IgnoreRule, BeforeValidator(_as_rule, json_schema_input_type=str | IgnoreRule)], ...],
        BeforeValidator(_as_rules),
    ] = ()
    """Findings to turn into notes: a code, or `{ code = "...", node = "..." }`."""
    publish: Annotated[bool, BeforeValidator(_folded, json_schema_input_type=bool | Literal["true", "false"])] = True
    """Whether the CI workflow publishes the results. Only that workflow reads this key."""
    name: str | None = None
    """This key has no effect, because a pack is named after its folder."""
    timeout: int | None = None
    """This key has no effect. Use `timeout` under [test.workflows]."""
    cpu_only: bool | None = None
    """This key has no effect."""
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
    pytest: PytestConfig = PytestConfig.model_construct()
    stand_ins: StandInsConfig = StandInsConfig.model_construct()
    neighbours: Annotated[
        tuple[Peer, ...], BeforeValidator(_as_rules, json_schema_input_type=Peer | tuple[Peer, ...])
    ] = ()
    """The packs that this pack is tested beside, as with --with."""

    @property
    def comfyui_versions(self) -> tuple[str, ...]:
        """The value of `comfyui_version` as a list."""
        return tuple(_one_or_many(self.comfyui_version))

    @property
    def install_routes(self) -> tuple[InstallRoute, ...]:
        """The value of `install_as` as a list."""
        return tuple(_one_or_many(self.install_as))

    @property
    def workflow_table(self) -> WorkflowConfig:
        """The [test.workflows] table under either of its names, or the defaults if it is absent."""
        return self.workflows or self.workflow or WorkflowConfig()


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


FolderName = Annotated[str, StringConstraints(pattern=r"^[^/\\:.][^/\\:]*$")]
VariableName = Annotated[str, StringConstraints(pattern=r"^[^=\s]+$")]


class ConfigFile(Table):
    """The whole of comfy-test.toml. [test] may also hold a table for each lane, under the lane's key."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    test: TestConfig = TestConfig.model_construct()
    env_vars: dict[
        VariableName, Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
    ] = {}
    """Environment variables to set for the install and for ComfyUI."""
    node_packs: dict[FolderName, Peer] = {}
    """Other packs to install, by folder name."""


def home_of(key: str) -> str | None:
    """Return words that say which table a known key belongs in, or None for an unknown key.

    In TOML, a line that is added in the wrong place becomes part of the wrong table, so this mistake is common.
    """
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
        "under [test.stand_ins]": StandInsConfig,
        "under [test.pytest]": PytestConfig,
    }
    return next((home for home, table in homes.items() if plain_key(key) in table.key_names()), None)


def unknown_key(key: str, known: list[str]) -> ConfigError:
    """Return the error for a key that its table does not accept. It names the right table or a similar key."""
    if home := home_of(key):
        return ConfigError(f"The key '{key}' is in the wrong table. It belongs {home}.")
    return unknown_name("key", key, known)
