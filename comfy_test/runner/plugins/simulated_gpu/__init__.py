"""A plugin that gives torch and ComfyUI a simulated CUDA device. Once it is loaded, it stays on until the process ends.

Every tensor stays on the CPU. A mark on its storage says that it is on `cuda:0`, and a torch function mode applies
CUDA's rules. Only `server.py` needs ComfyUI, so `cuda_api.switch_on()` also works in a process that has only torch.
"""

from __future__ import annotations

import sys
from typing import Any

NODE_CLASS_MAPPINGS: dict[str, Any] = {}

if "server" in sys.modules and "folder_paths" in sys.modules:
    from . import server

    server.install()
