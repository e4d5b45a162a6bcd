"""The stages of a lane's images, as data. A stage's tag is a hash of all its inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from comfy_test.host.images.comfyui import ComfyUI
from comfy_test.host.io.files import key_for, short_digest
from comfy_test.host.settings.data import ROOT, pins
from comfy_test.host.settings.sources import PACKAGE_INDEX, Sources
from comfy_test.model.lane import System

TRIPLE = ("torch", "torchvision", "torchaudio")
FRONTEND = "comfyui-frontend-package"
_EARLIER_RECIPES = (
    "57b9c1cd6b8d5ed0",
    "e1b89d9ccb49fdd6",
    "60962ed4afbca8e1",
    "896d6b4cabeca91a",
    "08a0d1f5fc416865",
    "d8ae0188f9dacb04",
    "d1c055dae192b380",
    "a29d7582ca6ed959",
    "b99ffc3356373c2d",
    "8c3b859492122cf7",
)
"""The older recipes in which this version still runs. Empty it when the runner's or sidecar's dependencies change."""


@dataclass(frozen=True)
class Stage:
    """One image to build: its parent, its kind of Dockerfile, and its build arguments and files."""

    kind: str
    parent: str
    """The tag of the parent stage, or an image id for the first stage."""
    size_gb: float
    args: Mapping[str, str | None] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    comfyui: ComfyUI | None = None
    settings: tuple[str, ...] = ()
    """The sources that the stage downloads from, which an error message names if a download fails."""
    system: System = "linux"

    @property
    def dockerfile(self) -> bytes:
        """The content of the stage's Dockerfile."""
        if self.system == "linux":
            return _data(f"dockerfiles/{self.kind}.Dockerfile")
        user = b"USER 1000:1000\n" if self.system == "wine" else b"USER ContainerUser\n"
        return _data(f"dockerfiles/windows/{self.kind}.Dockerfile") + (
            user if self.kind in ("lane", "sidecar") else b""
        )

    @cached_property
    def tag(self) -> str:
        """The image's tag, which is a hash of all inputs of the stage."""
        files = {name: short_digest(content) for name, content in self.files.items()}
        inputs = [self.parent, short_digest(self.dockerfile), self.args, files, self.comfyui and self.comfyui.identity]
        return f"comfy-test/{self.kind}:{key_for(inputs)}"


def triple_of(version: str) -> tuple[str, ...]:
    """Return the requirements for torch, torchvision and torchaudio, from a pinned or spelled-out version."""
    versions = (version, *pins().triples[version]) if version in pins().triples else version.split("/")
    return tuple(f"{name}=={part}" for name, part in zip(TRIPLE, versions, strict=True))


def base_stage(debian_id: str, sources: Sources) -> Stage:
    """Return the stage that adds uv, git and any extra certificates to Debian."""
    authorities = sources.ca_bundle.read_bytes() if sources.ca_bundle else b""
    return Stage(
        "base",
        debian_id,
        pins().sizes["base"],
        {"DEBIAN_MIRROR": sources.debian_mirror, "PIP_INDEX_URL": sources.package_index},
        {"extra-ca.crt": authorities, **files_named("dockerfiles/step.sh", "images/uv.txt")},
        settings=("debian_mirror", "package_index"),
    )


def python_stage(base: Stage, version: str, sources: Sources) -> Stage:
    """Return the stage that installs another Python version from conda."""
    return _conda_stage("python", base.tag, {"VERSION": version}, sources)


def torch_stage(base: Stage, version: str, build: str, extra_indexes: Sequence[str], sources: Sources) -> Stage:
    """Return the stage that installs torch, torchvision and torchaudio."""
    index = torch_index_of(build, sources)
    # The package index has only CUDA builds for Linux on amd64.
    size = pins().sizes["torch_with_cuda" if index == PACKAGE_INDEX or build in pins().cuda_builds else "torch"]
    triple = triple_of(version)
    args = {"TRIPLE": " ".join(triple), "TORCH_INDEX": None, "FROM_TORCH_INDEX": None}
    if index != PACKAGE_INDEX:
        builds = triple[:2] if build in pins().builds_without_torchaudio else triple
        args |= {"TORCH_INDEX": index, "FROM_TORCH_INDEX": " ".join(builds)}
    return Stage(
        "torch",
        base.tag,
        size,
        {**args, **_indexes(sources, extra_indexes)},
        files_named("dockerfiles/check_torch.py"),
        settings=("package_index",) if index == PACKAGE_INDEX else ("torch_index", "package_index"),
    )


def torch_index_of(build: str, sources: Sources) -> str:
    """Return the index for a torch build: the user's, or else the default for that build."""
    return (sources.torch_index or pins().torch_indexes[build]).replace("{build}", build)


def requirements_stage(torch: Stage, comfyui: ComfyUI, extra_indexes: Sequence[str], sources: Sources) -> Stage:
    """Return the stage that installs ComfyUI's requirements and the runner's."""
    # The frontend is pinned, and --frontend-version may pin a release that is newer than this ComfyUI.
    dated = f"--exclude-newer {comfyui.as_of}T00:00:00Z --exclude-newer-package {FRONTEND}=2100-01-01T00:00:00Z"
    return Stage(
        "requirements",
        torch.tag,
        pins().sizes["requirements"],
        {"DATE_OPTIONS": dated if comfyui.as_of else None, **_indexes(sources, extra_indexes)},
        {"requirements.txt": comfyui.requirements.replace(b"\r\n", b"\n"), **files_named("images/runner.txt")},
        settings=("package_index",),
    )


def lane_stage(requirements: Stage, comfyui: ComfyUI) -> Stage:
    """Return the stage that adds ComfyUI's files, and records its baseline with no pack."""
    files = files_named("dockerfiles/bootstrap.py", "dockerfiles/baseline.py")
    placed = {f"opt/comfy-test/{name}": content for name, content in files.items()}
    return Stage("lane", requirements.tag, pins().sizes["lane"], files=placed, comfyui=comfyui)


def static_stage(parent: Stage, sources: Sources) -> Stage:
    """Return the stage for static checks, which has the runner but no torch or ComfyUI."""
    files, index = files_named("dockerfiles/bootstrap.py", "images/runner.txt"), sources.package_index
    return Stage(
        "static", parent.tag, pins().sizes["lane"], {"UV_DEFAULT_INDEX": index}, files, settings=("package_index",)
    )


def system_stage(lane_tag: str, add: Sequence[str], remove: Sequence[str]) -> Stage:
    """Return the stage that adds and removes Debian packages."""
    args = {"ADD": " ".join(sorted(add)), "REMOVE": " ".join(sorted(remove))}
    return Stage("system", lane_tag, pins().sizes["lane"], args, settings=("debian_mirror",))


def toolkit_stage(lane_tag: str, cuda: str, sources: Sources) -> Stage:
    """Return the stage that installs the CUDA toolkit from conda."""
    return _conda_stage(
        "toolkit", lane_tag, {"SPECS": " ".join([f"cuda-version={cuda}", *pins().cuda_toolkit])}, sources
    )


def sidecar_stage(base_tag: str, sources: Sources) -> Stage:
    """Return the stage with the browser and the video recorder."""
    return Stage(
        "sidecar",
        base_tag,
        pins().sizes["sidecar"],
        {"UV_DEFAULT_INDEX": sources.package_index},
        files_named("dockerfiles/bootstrap.py", "images/sidecar.txt"),
        settings=("debian_mirror", "package_index"),
    )


@cache
def recipe() -> str:
    """Return the hash of the files that define a Linux lane image.

    The runner works in any image with the same recipe, whatever its sources were.
    """
    names = ["base.Dockerfile", "torch.Dockerfile", "requirements.Dockerfile", "lane.Dockerfile"]
    names += ["step.sh", "bootstrap.py", "baseline.py"]
    return short_digest(b"".join(_data(f"dockerfiles/{name}") for name in names) + _data("images/runner.txt"))


@cache
def windows_recipe() -> str:
    """Return the hash of the files that define a Wine or Windows lane image."""
    files = sorted(file for file in (ROOT / "dockerfiles/windows").iterdir() if file.is_file())
    return short_digest(b"".join([recipe().encode(), *(file.read_bytes() for file in files)]))


def runs_in(an_images_recipe: str) -> bool:
    """Return whether this version's code works in a lane or sidecar image with that recipe."""
    return an_images_recipe in (recipe(), windows_recipe(), sidecar_recipe(), *_EARLIER_RECIPES)


def sidecar_recipe() -> str:
    """Return the hash of the files that define the sidecar image."""
    return short_digest(
        b"".join(map(_data, ["dockerfiles/sidecar.Dockerfile", "dockerfiles/bootstrap.py", "images/sidecar.txt"]))
    )


def _conda_stage(kind: str, parent: str, args: Mapping[str, str], sources: Sources) -> Stage:
    return Stage(
        kind,
        parent,
        pins().sizes[kind],
        {**args, "CHANNEL": sources.conda_channel or pins().conda_channel, "PIP_INDEX_URL": sources.package_index},
        files_named("dockerfiles/conda.py", "images/conda.txt"),
        settings=("conda_channel", "package_index"),
    )


def _indexes(sources: Sources, extra: Sequence[str]) -> dict[str, str | None]:
    return {
        "UV_DEFAULT_INDEX": sources.package_index,
        "UV_EXTRA_INDEX_URL": " ".join(extra) or None,
        "UV_INDEX_STRATEGY": "unsafe-best-match" if extra else None,
    }


def files_named(*paths: str) -> dict[str, bytes]:
    """Return the content of shipped data files, by file name."""
    return {path.rpartition("/")[2]: _data(path) for path in paths}


def _data(path: str) -> bytes:
    return (ROOT / path).read_bytes()
