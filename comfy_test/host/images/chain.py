"""The chain of a lane's image stages, in which each stage is the parent of the next."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from comfy_test.errors import ConfigError
from comfy_test.host.images import stages, windows
from comfy_test.host.images.catalogue import ImageRecord
from comfy_test.host.images.comfyui import ComfyUI
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.images.stages import Stage
from comfy_test.host.pack.trust import LOCKED_SOURCES
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.sources import BOOTSTRAP, Sources, without_credentials

_FRONTEND_LINE = re.compile(rb"^comfyui[-_]frontend[-_]package\b[^\r\n]*", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Chain:
    """All image stages of one lane, with its sidecar stage."""

    record: ImageRecord
    stages: tuple[Stage, ...]
    """The stages from `base` to the image that the lane runs in."""
    sidecar: Stage

    def after(self, kind: str) -> tuple[Stage, ...]:
        """Return the stages after the one of this kind, or those from `lane` on if there is no such stage."""
        kinds = [stage.kind for stage in self.stages]
        # A portable lane has no torch or requirements stage, because the bundle includes both.
        return self.stages[kinds.index(kind) + 1 if kind in kinds else kinds.index("lane") :]


def chain_on(debian: str, spec: ImageSpec, comfyui: ComfyUI) -> Chain:
    """Return a lane's stages on top of a Debian image. `spec` must have exact versions, from `releases.resolved`."""
    sources, python, version = spec.sources, spec.python_version, spec.torch_version
    extra = spec.extra_indexes
    is_linux, chain = spec.lane.system == "linux", [base_on(debian, spec)]
    if spec.lane.portable != comfyui.is_bundle:
        raise ConfigError("A portable lane has its release's own ComfyUI. Use another lane to try commits of it.")
    if sources.base_image == BOOTSTRAP and python != pins().debian_python:
        chain.append(stages.python_stage(chain[-1], python, sources))
    if spec.lane.system == "wine":
        chain.append(windows.wine_stage(chain[-1], spec))
    if not spec.lane.portable:
        torch = stages.torch_stage(chain[-1], version, spec.lane.torch_build, extra, sources)
        chain.append(torch if is_linux else windows.torch_stage(torch, spec))
        requirements = stages.requirements_stage(chain[-1], with_frontend(comfyui, spec.frontend), extra, sources)
        chain.append(requirements if is_linux else windows.requirements_stage(requirements, spec))
    own_python = not spec.lane.portable and (not is_linux or sources.base_image in (None, BOOTSTRAP))
    record = ImageRecord(
        recipe=stages.recipe() if is_linux else stages.windows_recipe(),
        target=target_of(spec),
        torch_build=spec.torch_build,
        torch=version,
        python=python if own_python else None,
        sources=chosen_sources(sources),
        comfyui_source=comfyui.source,
        comfyui_commit=comfyui.commit,
        comfyui_date=comfyui.day and comfyui.day.isoformat(),
        comfyui_hash=None if comfyui.commit else comfyui.identity,
        frontend=None if spec.lane.portable else spec.frontend,
        base=chain[0].tag,
        requirements=chain[-1].tag,
    )
    chain.append(stages.lane_stage(chain[-1], comfyui) if is_linux else windows.lane_stage(chain[-1], comfyui, spec))
    return Chain(record, (*chain, *additions(chain[-1].tag, spec)), sidecar_on(record.base, spec))


def with_frontend(comfyui: ComfyUI, version: str | None) -> ComfyUI:
    """Return that ComfyUI with another release of the frontend in its requirements."""
    if version is None:
        return comfyui
    requirements, count = _FRONTEND_LINE.subn(f"{stages.FRONTEND}=={version}".encode(), comfyui.requirements)
    if not count:
        raise ConfigError(
            f"The ComfyUI of {comfyui.source} can't serve frontend {version}, as it does not take its frontend from "
            f"{stages.FRONTEND}: leave out --frontend-version, or choose a newer ComfyUI."
        )
    return replace(comfyui, requirements=requirements)


def base_on(image: str, spec: ImageSpec) -> Stage:
    """Return the base stage on top of `image`, for the lane's operating system."""
    on_windows = spec.lane.system == "windows"
    return windows.base_stage(image, spec) if on_windows else stages.base_stage(image, spec.sources)


def sidecar_on(base_tag: str, spec: ImageSpec) -> Stage:
    """Return the sidecar stage on top of a base stage, for the lane's operating system."""
    on_windows = spec.lane.system == "windows"
    return windows.sidecar_stage(base_tag, spec) if on_windows else stages.sidecar_stage(base_tag, spec.sources)


def target_of(spec: ImageSpec) -> str:
    """Return the `target` of an image's record, such as `linux` or `wine portable`."""
    return f"{spec.lane.system} portable" if spec.lane.portable else spec.lane.system


def portable_chain(architecture: str, spec: ImageSpec, comfyui: ComfyUI) -> Chain:
    """Return the chain whose tags are the same on every machine, as they use the base image's name and not its id."""
    return chain_on(_portable_debian(architecture, spec), spec, comfyui)


def portable_sidecar(architecture: str, spec: ImageSpec) -> Stage:
    """Return the sidecar stage whose tag is the same on every machine."""
    return sidecar_on(base_on(_portable_debian(architecture, spec), spec).tag, spec)


def _portable_debian(architecture: str, spec: ImageSpec) -> str:
    return f"{spec.sources.base_image or pins().base_image.format(python=spec.python_version)} {architecture}"


def additions(lane_tag: str, spec: ImageSpec) -> list[Stage]:
    """Return the optional stages on top of a lane image: changed Debian packages, and the CUDA toolkit."""
    added: list[Stage] = []
    if spec.debian_packages or spec.lane.remove_packages:
        added.append(stages.system_stage(lane_tag, spec.debian_packages, spec.lane.remove_packages))
    if spec.cuda_toolkit and spec.cuda:
        added.append(stages.toolkit_stage(added[-1].tag if added else lane_tag, spec.cuda.cuda, spec.sources))
    return added


def chosen_sources(sources: Sources) -> dict[str, str | None]:
    """Return the sources that an image's record stores, without credentials."""
    chosen = {name: getattr(sources, name) for name in (*LOCKED_SOURCES, "comfyui_repo")}
    return {name: value and without_credentials(value) for name, value in chosen.items()}
