"""The stages of the Windows lanes. Only the first stages differ between Wine and a Windows container."""

from __future__ import annotations

from dataclasses import replace

from comfy_test.host.images import stages
from comfy_test.host.images.comfyui import ComfyUI
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.images.stages import Stage, files_named
from comfy_test.host.settings.data import pins

_FOLDER = "dockerfiles/windows"


def base_stage(parent: str, spec: ImageSpec) -> Stage:
    """Return the base stage of a Windows container."""
    sources = spec.sources
    python = pins().windows_python_image.format(python=spec.python_version)
    files = _own("make_base.py", "install_system.py", "windows-step.cmd") | _for_the_runner()
    files |= files_named("dockerfiles/bootstrap.py", f"{_FOLDER}/expose_gpu.py")
    files["extra-ca.crt"] = sources.ca_bundle.read_bytes() if sources.ca_bundle else b""
    args = {"PYTHON_IMAGE": python, "CHANNEL": _channel(spec), "PIP_INDEX_URL": sources.package_index}
    settings = ("conda_channel", "package_index")
    return Stage("base", parent, pins().sizes["base"], args, files, settings=settings, system="windows")


def sidecar_stage(base_tag: str, spec: ImageSpec) -> Stage:
    """Return the sidecar stage of a Windows container."""
    files = _own("install_browser.py") | files_named("images/sidecar.txt")
    like = stages.sidecar_stage(base_tag, spec.sources)
    return replace(like, files=files, settings=("package_index",), system="windows")


def wine_stage(base: Stage, spec: ImageSpec) -> Stage:
    """Return the stage that adds Wine to a Linux base image."""
    index, files = spec.sources.package_index, _own("make_prefix.py", "windows-step") | _for_the_runner()
    args = {"CHANNEL": _channel(spec), "PIP_INDEX_URL": index, "UV_DEFAULT_INDEX": index}
    settings = ("debian_mirror", "conda_channel", "package_index")
    return Stage("wine", base.tag, pins().sizes["wine"], args, files, settings=settings, system="wine")


def torch_stage(like: Stage, spec: ImageSpec) -> Stage:
    """Return the torch stage for Windows. `like` is the stage that a Linux lane would have in its place."""
    return replace(
        like,
        size_gb=pins().sizes["torch_with_cuda" if spec.cuda else "torch"],
        args={**like.args, "VERSION": spec.python_version, "CHANNEL": _channel(spec)},
        files={**like.files, **_own("install_torch.py")},
        settings=(*like.settings, "conda_channel"),
        system=spec.lane.system,
    )


def requirements_stage(like: Stage, spec: ImageSpec) -> Stage:
    """Return the requirements stage for Windows. `like` is the stage that a Linux lane would have in its place."""
    files = {"requirements.txt": like.files["requirements.txt"], **_own("install_requirements.py")}
    return replace(like, args={**like.args, "VERSION": spec.python_version}, files=files, system=spec.lane.system)


def lane_stage(parent: Stage, comfyui: ComfyUI, spec: ImageSpec) -> Stage:
    """Return the stage that adds ComfyUI or the portable bundle to a Windows lane."""
    like = stages.lane_stage(parent, comfyui)
    files = {f"opt/comfy-test/{name}": content for name, content in _own("record_baseline.py").items()}
    size = pins().sizes["bundle" if comfyui.is_bundle else "lane"]
    return replace(like, size_gb=size, files={**like.files, **files}, system=spec.lane.system)


def _channel(spec: ImageSpec) -> str:
    return spec.sources.conda_channel or pins().conda_channel


def _own(*names: str) -> dict[str, bytes]:
    return files_named(*(f"{_FOLDER}/{name}" for name in ("steps.py", *names)))


def _for_the_runner() -> dict[str, bytes]:
    return files_named("images/uv.txt", "images/conda.txt", "images/runner.txt")
