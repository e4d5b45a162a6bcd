"""Runs pytest as `python -m pytest` would, with comfy-test's plugin.

Usage, from the pack's folder: python launch.py SETUP_FILE ARGUMENT...
"""

import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path

import pytest


def main() -> int:
    """Make ComfyUI importable, and run pytest."""
    setup = json.loads(Path(sys.argv[1]).read_bytes())
    here = Path(__file__).resolve()
    # The folder above comfy-test's code stays off sys.path, because it may hold packages that the pack's users lack.
    spec = importlib.util.spec_from_file_location("comfy_test", here.parents[4] / "__init__.py")
    assert spec is not None
    sys.modules["comfy_test"] = importlib.util.module_from_spec(spec)
    plugin = importlib.import_module("comfy_test.runner.levels.pytest.inside.plugin")
    sys.path[:] = [str(Path.cwd()), setup["comfyui"], *(each for each in sys.path if Path(each) != here.parent)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), setup["comfyui"]]))
    sys.argv[:2] = ["pytest"]
    return pytest.main(["--continue-on-collection-errors", *sys.argv[1:]], plugins=[plugin.Plugin(setup)])


if __name__ == "__main__":
    sys.exit(main())
