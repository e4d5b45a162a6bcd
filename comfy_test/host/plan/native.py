"""The lanes that can run directly on this machine."""

from __future__ import annotations

import sys

from comfy_test.errors import ConfigError
from comfy_test.host.request import Request
from comfy_test.host.settings.lanes import lanes, shipped_lanes
from comfy_test.model.lane import Lane, LaneImage, lane_named

SYSTEM_OF = {
    "linux-cpu": "linux",
    "linux-cuda": "linux",
    "linux-cu130": "linux",
    "windows-cpu": "windows",
    "windows-cuda": "windows",
    "windows-portable-cpu": "windows",
    "windows-portable-cuda": "windows",
    "macos-cpu": "macos",
    "macos-desktop": "macos",
    "windows-desktop": "windows",
    "windows-desktop-cuda": "windows",
}
"""The operating system of each lane that can run natively. The other lanes exist only as images."""
_NAMES = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}


def this_system() -> str:
    """Return this machine's operating system: `linux`, `windows` or `macos`."""
    return {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")


def is_desktop(lane: Lane) -> bool:
    """Return whether a lane runs in the Comfy Desktop app."""
    return "_desktop" in lane.platform


def install_mode(request: Request, lane: Lane) -> str:
    """Return how a lane gets its ComfyUI: `attach`, `desktop` or `fresh`."""
    return "attach" if request.native and request.native.server_url else "desktop" if is_desktop(lane) else "fresh"


def why_not_native(lane: Lane) -> str | None:
    """Return why a lane can't run directly on this machine, or None if it can."""
    if lane.id not in SYSTEM_OF:
        return f"Lane {lane.id} exists only as an image. Use `comfy-test docker run --lane {lane.id}`."
    if (system := SYSTEM_OF[lane.id]) != this_system():
        return f"Lane {lane.id} needs {_NAMES[system]}, and this machine runs {_NAMES[this_system()]}."
    return None


def as_native(lane: Lane) -> Lane:
    """Return a lane for a native run, which keeps only the versions of its image."""
    if why := why_not_native(lane):
        raise ConfigError(why)
    image = lane.image or LaneImage(torch_build="cu130" if lane.backend == "cuda" else "cpu")
    versions = LaneImage(torch_build=image.torch_build, torch=image.torch, python=image.python, portable=image.portable)
    return lane.model_copy(update={"image": versions})


def own_lane(named: str | None, method: str | None, cuda: bool) -> str:
    """Return the native lane that the flags and variables of 0.4 select. `named` is a platform of 0.4, or a lane."""
    lane = lane_named(named or this_system(), lanes())
    if not (method or cuda):
        return lane.id
    system, _, its_method = _without_backend(lane).partition("_")
    platform = "_".join(filter(None, [system, method or its_method]))
    backend = "cuda" if cuda else lane.backend
    fitting = (
        each for each in (lane, *shipped_lanes()) if (_without_backend(each), each.backend) == (platform, backend)
    )
    if found := next(fitting, None):
        return found.id
    what = " ".join(filter(None, [method, "CUDA" if cuda else None]))
    raise ConfigError(f"{_NAMES[system]} has no {what} lane. `comfy-test lanes` lists them.")


def _without_backend(lane: Lane) -> str:
    return lane.platform.removesuffix("_cuda")
