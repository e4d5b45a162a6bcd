"""In a Windows container: Playwright's headless shell, on PATH under the name that Debian gives it."""

import shutil
import sys
import tempfile
from pathlib import Path

from steps import TOOL, UV, run

CHAPTER = "install the browser"

run(CHAPTER, UV, "pip", "install", "--compile-bytecode", "--python", sys.executable, "-r", str(TOOL / "sidecar.txt"))
with tempfile.TemporaryDirectory() as browsers:
    install = ["-m", "playwright", "install", "--only-shell", "chromium"]
    run(CHAPTER, sys.executable, *install, PLAYWRIGHT_BROWSERS_PATH=browsers)
    [shell] = Path(browsers).rglob("*headless?shell.exe")
    shell.rename(shell.with_name("chromium-headless-shell.exe"))
    shutil.copytree(shell.parent, TOOL.with_name("chromium"))
