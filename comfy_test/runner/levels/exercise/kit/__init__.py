"""The test kit, a node pack of the runner's own that is in custom_nodes only while generated graphs run.

It runs inside ComfyUI on the pack's Python, so it uses only ComfyUI's packages and relative imports.
"""

from __future__ import annotations

import sys
from typing import Any

NODE_CLASS_MAPPINGS: dict[str, Any] = {}

if "server" in sys.modules and "folder_paths" in sys.modules:
    from . import late_settings, routes, tiny_models

    late_settings.apply()
    routes.add_to(sys.modules["server"].PromptServer.instance)
    NODE_CLASS_MAPPINGS["ComfyTestTinyModels"] = tiny_models.TinyModels
