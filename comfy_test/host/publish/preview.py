"""gallery-preview.png: a picture of a branch's report, for a README."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from comfy_test.host.publish.stored import INDEX
from comfy_test.host.scratch import scratch_folder

PREVIEW = "gallery-preview.png"
_SIZE = (1200, 700)
_SECONDS = 60


def write_preview(branch_folder: Path, browser: str) -> str | None:
    """`browser` is a Chrome or Chromium program. Returns why there is no new picture, if there is none."""
    with scratch_folder() as scratch:
        picture = scratch / PREVIEW
        command = [browser, "--headless", "--hide-scrollbars", f"--user-data-dir={scratch}", f"--screenshot={picture}"]
        command += [f"--window-size={_SIZE[0]},{_SIZE[1]}", "--virtual-time-budget=3000"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            command.append("--no-sandbox")  # It refuses to start as root otherwise.
        try:
            subprocess.run(
                [*command, (branch_folder / INDEX).as_uri()], capture_output=True, timeout=_SECONDS, check=True
            )
            shutil.copyfile(picture, branch_folder.parent / PREVIEW)
        except OSError as error:
            return f"{PREVIEW} was not made by {browser}: {error.strerror}."
        except subprocess.SubprocessError:
            return f"{PREVIEW} was not made: {browser} failed, or took over {_SECONDS} s."
    return None
