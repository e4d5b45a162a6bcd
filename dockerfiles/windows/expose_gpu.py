"""Run in a Windows container that has just started: puts the host's CUDA driver where programs look for it.

The engine mounts the host's drivers, and sets up only DirectX from them.
"""

import os
import shutil
from pathlib import Path

SYSTEM32 = Path(os.environ["SYSTEMROOT"], "System32")
NAMES = {"nvcuda_loader64.dll": "nvcuda.dll", "nvml_loader.dll": "nvml.dll", "nvapi64.dll": "nvapi64.dll"}

for name, wanted in NAMES.items():
    found = sorted(SYSTEM32.glob(f"HostDriverStore/FileRepository/nv*/{name}"), key=os.path.getmtime)
    if found and not (SYSTEM32 / wanted).exists():
        shutil.copyfile(found[-1], SYSTEM32 / wanted)
