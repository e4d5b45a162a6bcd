"""Makes Wine's prefix. Its drives are those of comfy_test/runner/process/windows_paths.py."""

import filecmp
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from steps import HOME, TOOL, UV, install_runtime

PREFIX = Path(os.environ["WINEPREFIX"])
SYSTEM32 = HOME / "windows/system32"

(PREFIX / "dosdevices").mkdir(parents=True)
for link, folder in (("drive_c", HOME), ("dosdevices/c:", HOME), ("dosdevices/i:", Path("/inbox"))):
    (PREFIX / link).symlink_to(folder)
subprocess.run(["wineboot", "--init"], check=True)
# There is no display.
subprocess.run(["wine", "reg", "add", r"HKCU\Software\Wine\Drivers", "/v", "Graphics", "/d", "null", "/f"], check=True)
subprocess.run(["wineserver", "--wait"], check=True)
(PREFIX / ".update-timestamp").write_text("disable\n", "ascii")

# The prefix holds a copy of each of Wine's own files, 700 MB in all.
for original in Path("/usr/lib/x86_64-linux-gnu/wine/x86_64-windows").iterdir():
    if (copy := SYSTEM32 / original.name).is_file() and filecmp.cmp(original, copy, shallow=False):
        copy.unlink()
        copy.symlink_to(original)
install_runtime(SYSTEM32, "ucrt", "vc14_runtime", "vcomp14")

with tempfile.TemporaryDirectory() as scratch:
    for_windows = ["--python", sys.executable, "--python-platform", "x86_64-pc-windows-msvc", "--target", scratch]
    subprocess.run([UV, "pip", "install", "--no-cache", *for_windows, "-r", TOOL / "uv.txt"], check=True)
    (HOME / "uv").mkdir()
    (HOME / "uv/uv.exe").write_bytes(Path(scratch, "bin/uv.exe").read_bytes())
