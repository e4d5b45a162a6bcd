"""The test kit, a plugin that is loaded while generated graphs run."""

from __future__ import annotations

import sys
from typing import Any

NODE_CLASS_MAPPINGS: dict[str, Any] = {}

if "server" in sys.modules and "folder_paths" in sys.modules:
    from . import late_settings, routes

    late_settings.apply()
    routes.add_to(sys.modules["server"].PromptServer.instance)
