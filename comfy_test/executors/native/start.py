"""Runs the command that a lane image would run, but with the inbox in another folder.

Usage: python start.py BOOTSTRAP INBOX
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    del sys.path[0]
    spec = importlib.util.spec_from_file_location("bootstrap", sys.argv[1])
    assert spec is not None and spec.loader is not None
    bootstrap = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(bootstrap)
    vars(bootstrap)["INBOX"] = Path(sys.argv[2])
    bootstrap.wait()
