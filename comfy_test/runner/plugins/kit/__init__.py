"""A plugin for generated graphs, which adds the runner's own routes to ComfyUI and limits torch's threads."""

from __future__ import annotations

import sys
from typing import Any

NODE_CLASS_MAPPINGS: dict[str, Any] = {}

if "server" in sys.modules and "folder_paths" in sys.modules:
    from . import late_settings, routes

    late_settings.apply()
    routes.add_to(sys.modules["server"].PromptServer.instance)
