"""The matrix of a lane: its versions of Python, torch, ComfyUI and the frontend, and each variant's image."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from comfy_test.analysis.registry.versions import declared_ranges, lowest_allowed
from comfy_test.analysis.source import PackSource
from comfy_test.errors import ConfigError
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.plan.native import as_native
from comfy_test.host.request import Request
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.lanes import lanes
from comfy_test.host.settings.sources import Sources
from comfy_test.model.config import PlatformTestConfig, TestConfig
from comfy_test.model.lane import Lane, LaneImage, lane_named

_SHA = re.compile(r"[0-9a-fA-F]{40}")
_RELEASE = r"\d[\w.+]*"


@dataclass(frozen=True)
class Variant:
    """A lane with one combination of versions."""

    lane: Lane
    marks: tuple[str, ...]
    """The parts of the name that distinguish this variant from the lane's other variants in the run."""
    spec: ImageSpec
    drawn_from: tuple[str, ...] = ()
    """The Python versions to choose from, if the variant's own was picked at random."""

    @property
    def name(self) -> str:
        """The name of the variant's folder, such as `linux-cpu+py3.12`."""
        return "+".join([self.lane.id, *self.marks])


def lanes_of(request: Request) -> list[Lane]:
    """Return the lanes that a request names, or raise ConfigError if one can't run in that way."""
    known = lanes()
    chosen = list({lane.id: lane for lane in (lane_named(name, known) for name in request.lanes)}.values())
    if request.native:
        return list(map(as_native, chosen))
    for lane in chosen:
        if lane.image is None:
            usable = ", ".join(other.id for other in known if other.image)
            raise ConfigError(f"This version of comfy-test has no image for lane {lane.id}. It runs: {usable}.")
    return chosen


def variants_of(
    request: Request, config: PackConfig, browser: bool = True, source: PackSource | None = None
) -> Iterator[Variant]:
    """Yield a variant for each combination of lane and versions of Python, torch, ComfyUI and the frontend."""
    test = config.test
    pythons, drawn_from = _pythons(request, test)
    torches: Sequence[str | None] = [version.lower() for version in _each(request.torch)] or [test.torch_version]
    source = source or (PackSource(config.file.parent, ()) if config.file else None)
    refs = [_comfyui_ref(ref, source) for ref in _each(request.comfyui_version) or test.comfyui_versions]
    bundles = config.lane_tables.get("windows-portable-cpu", PlatformTestConfig())
    axes = [_marked("py", pythons), _marked("torch", torches), _marked("comfyui-", refs)]
    frontends = [version.lower() for version in _each(request.frontend)] or [test.frontend_version or ""]
    axes.append(_marked("frontend", [version.removeprefix("v") or None for version in frontends]))
    for lane, (python, torch, ref, frontend) in product(lanes_of(request), product(*axes)):
        assert lane.image is not None
        own = config.lane_tables.get(lane.id, PlatformTestConfig())
        is_linux = lane.image.system == "linux"
        toolkit = (
            is_linux
            and lane.backend == "cuda"
            and _switch(own.cuda_toolkit, test.cuda_toolkit or lane.image.cuda_toolkit)
        )
        compiler = toolkit or _switch(own.compiler, test.compiler or lane.image.compiler)
        packages = (*lane.image.add_packages, *test.debian_packages, *own.debian_packages)
        if compiler:
            packages += pins().compiler
        spec = ImageSpec(
            lane.image.model_copy(update={"torch_build": request.torch_build or lane.image.torch_build}),
            _sources_for(lane.image, request.sources),
            ref[0] or "latest",
            python=python[0],
            torch=torch[0],
            frontend=frontend[0],
            extra_indexes=test.extra_pip_indices,
            debian_packages=tuple(dict.fromkeys(packages)) if is_linux else (),
            browser=browser,
            refresh=request.refresh,
            cuda_toolkit=toolkit,
            portable_version=own.comfyui_portable_version or bundles.comfyui_portable_version,
        )
        _check(spec)
        yield Variant(lane, (*python[1], *torch[1], *ref[1], *frontend[1]), spec, drawn_from)


def _comfyui_ref(ref: str, source: PackSource | None) -> str:
    """Return the version of ComfyUI to build an image with. `oldest` becomes the lowest that the pack supports."""
    if ref.lower() != "oldest":
        return "latest" if ref.lower() == "latest" else ref
    if not (lowest := source and lowest_allowed(declared_ranges(source).get("ComfyUI", ""))):
        raise ConfigError(
            "The ComfyUI version `oldest` needs a lowest version in the pack's pyproject.toml. "
            'Declare one under [tool.comfy], such as requires-comfyui = ">=0.3.60".'
        )
    return f"v{lowest}"


def _sources_for(image: LaneImage, sources: Sources) -> Sources:
    if image.system != "windows":
        return sources
    return replace(sources, base_image=sources.windows_base_image or pins().windows_base_image)


def _each(listed: str | None) -> list[str]:
    return [item.strip() for item in (listed or "").split(",") if item.strip()]


def _switch(own: bool | None, general: bool) -> bool:
    return general if own is None else own


def _marked(prefix: str, values: Sequence[str | None]) -> list[tuple[str | None, tuple[str, ...]]]:
    """Return each value with its part of a folder's name, if there are several. The parts differ in more than case."""
    marks: dict[str | None, str] = {}
    for number, value in enumerate(dict.fromkeys(values), 1):
        short = str(value)[: 8 if _SHA.fullmatch(str(value)) else 40]
        mark = prefix + re.sub(r"[^a-z0-9.]+", "-", short.lower()).strip(".-")
        marks[value] = f"{mark}-{number}" if mark in (prefix, *marks.values()) else mark
    return [(value, (mark,) if len(marks) > 1 else ()) for value, mark in marks.items()]


def _pythons(request: Request, test: TestConfig) -> tuple[Sequence[str | None], tuple[str, ...]]:
    """Return the Python versions to run, and the list from which one was picked at random, if any."""
    asked = _each(request.python) or test.python_version
    pythons = tuple(dict.fromkeys(".".join(version.strip().split(".")[:2]) for version in asked))
    for version in pythons:
        _check_python(version)
    if test.draw_one_python and not request.python:
        among = pythons or tuple(pins().pythons)
        return [secrets.choice(among)], among
    return pythons or [None], ()


def _check_python(version: str) -> None:
    if version not in pins().pythons:
        raise ConfigError(f"There is no lane for Python {version}. Choose from: {', '.join(pins().pythons)}.")


def _check(spec: ImageSpec) -> None:
    _check_python(spec.python_version)
    if not re.fullmatch(rf"latest|\d+(\.\d+){{1,2}}|{_RELEASE}/{_RELEASE}/{_RELEASE}", spec.torch_version):
        raise ConfigError(
            f"Unknown torch version '{spec.torch_version}': use a release such as {list(pins().triples)[-1]}, "
            "'latest', or all three spelled out as torch/torchvision/torchaudio."
        )
    if not re.fullmatch(r"latest|\d+(\.\d+){1,2}((a|b|rc|\.post)\d+)?", spec.frontend or "latest"):
        raise ConfigError(f"Unknown frontend version '{spec.frontend}': use a release such as 1.62.3, or 'latest'.")
