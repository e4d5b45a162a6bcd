"""Boots ComfyUI with no pack and records what it has, as ../baseline.py does for Linux.

The boot also leaves the bytecode of all that it imports.
"""

import json
import os
import platform
import subprocess

from baseline import PORT, get, wait_for
from steps import HOME, PYTHON, TOOL, UNDER_WINE, UV, run, windows

BUNDLE = HOME / "ComfyUI_windows_portable"

folder, python = (BUNDLE, BUNDLE / "python_embeded/python.exe") if BUNDLE.exists() else (HOME, PYTHON)
os.chdir(folder)
run("install ComfyUI", *windows(python, "-s", "-m", "pip", "install", "--no-index", "--dry-run", "--quiet", "pip"))
command = windows(python, "-s", r"ComfyUI\main.py", "--cpu", "--listen", "127.0.0.1", "--port", str(PORT))
with subprocess.Popen(command) as server:
    try:
        wait_for(server)
        baseline = {"schema": 1, "nodes": sorted(get("object_info")), "scripts": get("extensions")}
        baseline["python"] = get("system_stats")["system"]["python_version"].split()[0]
    finally:
        server.kill()

uv = windows(HOME / "uv/uv.exe") if UNDER_WINE else [UV]
check = [*uv, "pip", "check", "--color=never", "--no-cache", "--python", os.path.relpath(python)]
baseline["pip_check"] = subprocess.run(check, capture_output=True, encoding="utf-8", check=False).stderr.splitlines()
if UNDER_WINE:
    version = subprocess.check_output(["wine", "--version"], encoding="utf-8").split()[0].removeprefix("wine-")
baseline["system"] = f"Wine {version}" if UNDER_WINE else platform.platform()
(TOOL / "record/baseline.json").write_text(json.dumps(baseline), "utf-8")
