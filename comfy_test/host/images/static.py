"""The image for a run whose levels only read the pack's source. It has the lane's Python, and no torch or ComfyUI."""

from __future__ import annotations

from docker import DockerClient

from comfy_test.executors.engine import architecture_of
from comfy_test.host.data import pins
from comfy_test.host.git import Git
from comfy_test.host.images import stages
from comfy_test.host.images.build import Builder
from comfy_test.host.images.catalogue import ImageRecord
from comfy_test.host.images.chain import chosen_sources
from comfy_test.host.images.choose import Images, describe, inputs_of, lacking
from comfy_test.host.images.debian import debian_image
from comfy_test.host.images.wanted import Wanted
from comfy_test.host.journal import Journal
from comfy_test.host.sources import BOOTSTRAP
from comfy_test.model.job import Job
from comfy_test.model.lock import LockedImages


def needs_only_python(wanted: Wanted, job: Job) -> bool:
    """A CUDA lane proves its GPU with torch, a replay restores its pins, and a registry's user may not build."""
    is_plain = wanted.lane.system == "linux" and not (wanted.cuda or job.pins or wanted.sources.registry)
    return is_plain and "install" not in job.levels


def static_images(client: DockerClient, wanted: Wanted, git: Git, journal: Journal) -> Images:
    sources, python = wanted.sources, wanted.python_version
    chain = [stages.base_stage(debian_image(client, python, sources, journal), sources)]
    if sources.base_image == BOOTSTRAP and python != pins().debian_python:
        chain.append(stages.python_stage(chain[-1], python, sources))
    chain.append(stages.static_stage(chain[-1], sources))
    Builder(client, sources, git, journal).ensure(lacking(client, chain))
    record = ImageRecord(
        recipe=stages.recipe(),
        torch_build=wanted.torch_build,
        torch=wanted.torch_version,
        python=python,
        sources=chosen_sources(sources),
        comfyui_source="",
        comfyui_commit=None,
        comfyui_date=None,
        base=chain[0].tag,
        requirements=chain[-1].tag,
    )
    inputs = inputs_of(wanted, record, architecture_of(client))
    return Images(
        LockedImages(lane=describe(client, chain[-1].tag, record.recipe), sidecar=None, inputs=inputs), record
    )
