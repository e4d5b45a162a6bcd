"""Installs Python and the torch triple, as ../torch.Dockerfile does for Linux."""

import os

from steps import PYTHON, TOOL, conda, pip, run, windows

CHAPTER = "install torch"
triple = os.environ["TRIPLE"].split()

conda(PYTHON.parent, f"python={os.environ['VERSION']}", "pip")
if index := os.environ.get("TORCH_INDEX"):
    pip(CHAPTER, "install", "--no-deps", *os.environ["FROM_TORCH_INDEX"].split(), UV_DEFAULT_INDEX=index)
pip(CHAPTER, "install", *triple)
check = PYTHON.with_name("check_torch.py")  # Wine has no drive for the folder that it came in.
check.write_bytes((TOOL / check.name).read_bytes())
run(CHAPTER, *windows(PYTHON, os.path.relpath(check)))
check.unlink()
pip(CHAPTER, "uninstall", "numpy", "pillow")
