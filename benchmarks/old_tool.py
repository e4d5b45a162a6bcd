"""comfy-test 0.4.15 from the package index, in its own environment, with the lane's ComfyUI, Python and packages."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

RELEASE = "comfy-test==0.4.15"
# It installs both when it first needs them. A later ffmpeg lacks a flag that it passes, and makes no video.
_ITS_TOOLS = ("playwright", "imageio-ffmpeg==0.6.0")
_CLONES = {"comfyanonymous/ComfyUI": "ComfyUI", "PozzettiAndrea/ComfyUI-validate-endpoint": "endpoint"}
_BROWSERS = {
    "chromium": "chrome-linux64/chrome",
    "chromium_headless_shell": "chrome-headless-shell-linux64/chrome-headless-shell",
}


class OldTool:
    def __init__(self, folder: Path, provenance: dict[str, Any]) -> None:
        """`provenance` is that of a run of the product."""
        self._folder = folder
        self._bin = folder / "venv/bin"
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
        subprocess.run([*uv, "pip", "install", "--python", folder / "venv", RELEASE, *_ITS_TOOLS], check=True)
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("COMFY_TEST_")}
        for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH"):  # A checkout on the path would hide its package.
            self._env.pop(name, None)
        self._env |= {
            "PATH": f"{self._bin}{os.pathsep}{os.environ['PATH']}",
            "COMFY_TEST_PYTHON_VERSION": provenance["python_version"],
            "COMFY_TEST_TORCH_VERSION": "/".join(v.partition("+")[0] for v in provenance["torch_triple"].values()),
        }
        self._take_packages(provenance)
        self._take_comfyui(provenance["image_id"])
        self._take_chromium()

    def warm_up(self, pack: Path) -> None:
        """Fills uv's cache with all that the pack needs."""
        if (done := self._attempt(pack, self._folder / "warm-up", "--level", "install")).returncode:
            sys.exit(f"{RELEASE} can't install. Is the lane's Python on the PATH?\n{done.stdout.decode()[-2000:]}")
        shutil.rmtree(self._folder / "warm-up")

    def run(self, pack: Path) -> float:
        """To the command's exit. Removing its workspace, which it leaves behind, is not counted."""
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            began = time.monotonic()
            done = self._attempt(pack, Path(scratch))
            seconds = time.monotonic() - began
            results = [json.loads(file.read_bytes()) for file in Path(scratch, "logs").rglob("results.json")]
            passed = [each["summary"]["passed"] for each in results]
            films = list(Path(scratch, "logs").glob("*/*/*/videos/w*/*.mp4"))
            if done.returncode or passed != [len(films)] or len(films) != len(list(pack.glob("workflows/*"))):
                sys.exit(f"{RELEASE} did not pass and film each workflow:\n{done.stdout.decode()[-4000:]}")
            return seconds

    def _attempt(self, pack: Path, scratch: Path, *flags: str) -> subprocess.CompletedProcess[bytes]:
        scratch.mkdir(exist_ok=True)
        env = self._env | {"COMFY_TEST_LOGS_DIR": f"{scratch}/logs", "COMFY_TEST_WORKSPACE_DIR": f"{scratch}/work"}
        command = [str(self._bin / "comfy-test"), "run", *flags]
        return subprocess.run(command, cwd=pack, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def _take_packages(self, provenance: dict[str, Any]) -> None:
        own = {change["name"] for change in provenance["package_changes"]}
        pins = [f"{name}=={version}\n" for name, version in provenance["packages"].items() if name not in own]
        (self._folder / "pins.txt").write_text("".join(pins), "utf-8")
        self._env["UV_CONSTRAINT"] = (self._folder / "pins.txt").as_uri()
        if os.environ.get("COMFY_TEST_TORCH_INDEX") == "package-index":
            self._env["REAL_UV"] = str((self._bin / "uv").rename(self._bin / "real-uv"))
            shutil.copy(Path(__file__).with_name("old_uv.sh"), self._bin / "uv")

    def _take_comfyui(self, image: str) -> None:
        """Its clones come from local repositories."""
        comfyui_of(image, self._folder)
        (self._folder / "endpoint").mkdir()
        shutil.copy(Path(__file__).with_name("old_endpoint.py"), self._folder / "endpoint/__init__.py")
        self._env["GIT_CONFIG_COUNT"] = str(len(_CLONES))
        for number, (repo, name) in enumerate(_CLONES.items()):
            git = ["git", "-C", str(self._folder / name), "-c", "user.name=-", "-c", "user.email=-"]
            for words in (["init", "-q"], ["add", "--all", "--force"], ["commit", "-qm", name]):
                subprocess.run([*git, *words], check=True, capture_output=True)
            self._env[f"GIT_CONFIG_KEY_{number}"] = f"url.{(self._folder / name).as_uri()}.insteadOf"
            self._env[f"GIT_CONFIG_VALUE_{number}"] = f"https://github.com/{repo}.git"

    def _take_chromium(self) -> None:
        """The machine's own, put where Playwright would have downloaded one."""
        if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
            return
        self._env["PLAYWRIGHT_BROWSERS_PATH"] = str(self._folder / "browsers")
        plan = [str(self._bin / "playwright"), "install", "--dry-run", "chromium"]
        for place in map(Path, re.findall(r"location: +(.+)", subprocess.check_output(plan, env=self._env, text=True))):
            program = place / _BROWSERS.get(place.name.rpartition("-")[0], "unused/unused")
            program.parent.mkdir(parents=True)
            program.symlink_to(chromium)
            (place / "INSTALLATION_COMPLETE").touch()


def comfyui_of(image: str, folder: Path) -> Path:
    """A copy of a lane image's ComfyUI, as its source had it."""
    left_out = [f"--exclude={name}" for name in ("__pycache__", "ComfyUI/user", "ComfyUI/temp")]
    packing = ["docker", "run", "--rm", "--label=comfy-test.managed=true", image, "tar", "-cC", "/home/comfy"]
    archive = subprocess.check_output([*packing, *left_out, "ComfyUI"])
    subprocess.run(["tar", "-x", "--no-same-owner", "-C", folder], input=archive, check=True)
    return folder / "ComfyUI"
