"""Which Python a lane's image holds, and where."""

from __future__ import annotations

from comfy_test.model.job import BUNDLE, Places, TargetKind
from comfy_test.model.lane import LaneImage


def target_in(image: LaneImage) -> TargetKind:
    if image.system == "wine":
        return "wine-portable" if image.portable else "wine"
    return "portable" if image.portable else "venv"


def places_in(image: LaneImage) -> Places:
    """In a Windows container the others are on C: too, which is where a path with no drive leads."""
    if image.system == "linux":
        return Places()
    drive = "C:" * (image.system == "windows")
    home = f"{drive}/home/comfy"
    return Places(
        python=f"{home}/{BUNDLE}/python_embeded/python.exe" if image.portable else f"{home}/python/python.exe",
        comfyui=f"{home}/{BUNDLE}/ComfyUI" if image.portable else f"{home}/ComfyUI",
        uv="C:/opt/comfy-test/venv/Scripts/uv.exe" if drive else f"{home}/uv/uv.exe",
        baseline=f"{drive}/opt/comfy-test/record/baseline.json",
        packs=f"{drive}{Places().packs}",
    )
