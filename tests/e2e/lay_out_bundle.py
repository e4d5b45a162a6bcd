"""Run in the Wine lane's image: lays its Python and ComfyUI out in /outbox as a release's portable bundle has them."""

import shutil
import sys
import zipfile
from pathlib import Path

HOME, BUNDLE = Path("/home/comfy"), Path("/outbox/ComfyUI_windows_portable")
OWN, EMBEDDED = HOME / "python", BUNDLE / "python_embeded"
NAME = f"python{sys.version_info.major}{sys.version_info.minor}"
UNUSED = shutil.ignore_patterns("__pycache__", "*.lib", "*.h", "*.cuh", "*.map", "*.webp", "*.mp4", "tests")

shutil.copytree(HOME / "ComfyUI", BUNDLE / "ComfyUI", ignore=shutil.ignore_patterns("__pycache__", "user", "temp"))
shutil.copytree(OWN / "Lib/site-packages", EMBEDDED / "Lib/site-packages", ignore=UNUSED)
for pattern in ("python*.exe", "python3*.dll", "vcruntime140*.dll", "zlib.dll", "DLLs/*.pyd", "Library/bin/*.dll"):
    for file in OWN.glob(pattern):
        if not file.name.startswith(("api-ms-", "ucrtbase")):
            shutil.copy(file, EMBEDDED)
left_out = ("site-packages", "test", "venv", "ensurepip", "idlelib", "tkinter", "turtledemo", "__pycache__")
with zipfile.PyZipFile(EMBEDDED / f"{NAME}.zip", "w") as library:
    for part in (OWN / "Lib").iterdir():
        if part.name not in left_out and (part.suffix == ".py" or part.is_dir()):
            library.writepy(part)
(EMBEDDED / f"{NAME}._pth").write_text(f"../ComfyUI\n{NAME}.zip\n.\n\nimport site\n")
(BUNDLE / "update").mkdir()
(BUNDLE / "run_cpu.bat").write_text(".\\python_embeded\\python.exe -s ComfyUI\\main.py --cpu\r\npause\r\n")
