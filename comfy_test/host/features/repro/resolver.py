"""Turns a bug report into a request, and gives its lane the closest available images and packages."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from docker import DockerClient
from packaging.version import Version

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.features.repro.report import BugReport
from comfy_test.host.images.choose import Images, comfyui_for
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.journal import Journal
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.plan.variants import lanes_of
from comfy_test.host.request import Request
from comfy_test.host.settings.data import pins
from comfy_test.model.job import Job
from comfy_test.model.lock import Distribution

_LEVELS = ("execution", "shrink")
_IMAGE_PACKAGES = re.compile(r"torch(vision|audio)?|triton|xformers|pip|uv|(nvidia|cuda|comfyui)-.*")
"""The packages that depend on the lane's device or come with its ComfyUI."""
_PRECISION_OR_CACHE = re.compile(
    r"--((fp16|fp32|fp64|bf16|fp8_e4m3fn|fp8_e5m2)-(unet|vae|text-enc)|force-fp(16|32)|cpu-vae|cache-(none|classic)"
    r"|use-(split|quad|pytorch)-cross-attention|(force|dont)-upcast-attention|disable-(smart-memory|metadata))"
)
_VRAM_MODES = ("--lowvram", "--novram", "--highvram", "--gpu-only")


def reported_arguments(report: BugReport) -> list[str]:
    """Return the flags that the user started ComfyUI with, without their values."""
    return re.findall(r"(?<!\S)--[\w-]{1,40}", report.facts.get("arguments", ""))


def pinned_packages(report: BugReport) -> dict[str, str]:
    """Return the user's package versions, without the packages that the lane's image decides."""
    return {name: version for name, version in report.packages.items() if not _IMAGE_PACKAGES.fullmatch(name)}


def request_for(report: BugReport, own: Request) -> Request:
    """Return the request that runs a report's workflow. The command line's flags, in `own`, override the report."""
    facts, on_gpu = report.facts, any(lane.backend == "cuda" for lane in lanes_of(own))
    usable = [
        a for a in reported_arguments(report) if _PRECISION_OR_CACHE.fullmatch(a) or (on_gpu and a in _VRAM_MODES)
    ]
    return replace(
        own,
        levels=_LEVELS,
        reported=report.workflow,
        comfyui_version=own.comfyui_version or (facts.get("comfyui") and f"v{facts['comfyui']}") or None,
        python=own.python or (facts["python"] if facts.get("python") in pins().pythons else None),
        torch=own.torch or _nearest_torch(facts.get("torch")),
        frontend=own.frontend or facts.get("frontend"),
        comfyui_args=own.comfyui_args or tuple(usable) or None,
    )


def _nearest_torch(version: str | None) -> str | None:
    """Return the newest known version of torch that is not newer than `version`, or else the oldest known one."""
    known = sorted(pins().triples, key=Version)
    return version and next((each for each in reversed(known) if Version(each) <= Version(version)), known[0])


class ReproResolver(Resolver):
    """A resolver that uses a bug report's versions where they are available, and the default versions otherwise."""

    def __init__(self, report: BugReport, own: Request, scratch: Path) -> None:
        super().__init__(request_for(report, own), scratch)
        self._report, self._own = report, own

    def spec(self, spec: ImageSpec, journal: Journal) -> ImageSpec:
        """Return the spec unchanged, or with the latest ComfyUI and its frontend if the reported one is unavailable."""
        if self.request.comfyui_version != self._own.comfyui_version:
            try:
                comfyui_for(spec, self.git, journal)
            except (BrokenError, ConfigError) as error:
                journal.step(f"ComfyUI {spec.comfyui_version} is not available, so the latest is used. {error}")
                return replace(spec, comfyui_version="latest", frontend=self._own.frontend)
        return spec

    def images(self, client: DockerClient, spec: ImageSpec, journal: Journal) -> Images:
        """Return the images with the reported versions, or else those with the usual Python, torch and frontend."""
        usual = replace(spec, python=self._own.python, torch=self._own.torch, frontend=self._own.frontend)
        try:
            return super().images(client, spec, journal)
        except (BrokenError, ConfigError) as error:
            if usual == spec:
                raise
            journal.step(f"No image can be built with the reported versions, so the usual ones are used. {error}")
            return super().images(client, usual, journal)

    def job(self, job: Job) -> Job:
        """Return the job with the user's versions of the packages."""
        wanted = {name: Distribution(version=version) for name, version in pinned_packages(self._report).items()}
        return job.model_copy(update={"pins": wanted, "pins_replace_image": True})
