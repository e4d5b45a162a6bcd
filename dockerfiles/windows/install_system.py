"""In a Windows container: what an ordinary desktop has. No compiler, no ffmpeg."""

import os
from pathlib import Path

from steps import TOOL, conda, install_runtime

install_runtime(Path(os.environ["SYSTEMROOT"], "System32"), "vc14_runtime", "vcomp14")
conda(TOOL.with_name("git"), "git")
