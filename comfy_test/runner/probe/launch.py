"""Starts ComfyUI as `python main.py` would, with the probe in place.

Usage, from ComfyUI's folder: python launch.py RECORDS_FILE STACKS_FILE main.py ARGUMENT...
"""

import importlib
import importlib.util
import io
import runpy
import sys
from pathlib import Path

NAME = "_comfy_test_probe"


def main() -> None:
    """Load and attach the probe, and then run ComfyUI's main.py in this process."""
    records, stacks = sys.argv[1:3]
    sys.argv = sys.argv[3:]
    script = Path(sys.argv[0]).resolve()
    # Output is line-buffered, as in a terminal. ComfyUI's own wrapper would hold back what a pack prints, and lose it
    # in a crash.
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True)
    if Path(sys.path[0]).resolve() == Path(__file__).resolve().parent:  # This is false with a `._pth` file.
        sys.path[0] = str(script.parent)
    spec = importlib.util.spec_from_file_location(NAME, Path(__file__).with_name("__init__.py"))
    assert spec is not None
    sys.modules[NAME] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{NAME}.attach").attach(script.parent, Path(records), Path(stacks))
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
