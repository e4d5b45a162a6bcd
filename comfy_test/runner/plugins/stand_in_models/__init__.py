"""A plugin that makes absent model files load as narrow models with random weights, and caps steps and sizes.

It changes nothing until the runner writes an offer, and no file is ever put into ComfyUI's models folder.
"""

from __future__ import annotations

import sys
from typing import Any

NODE_CLASS_MAPPINGS: dict[str, Any] = {}

if "server" in sys.modules and "folder_paths" in sys.modules:
    from . import building, caps, files

    files.install()
    building.install()
    caps.install()
