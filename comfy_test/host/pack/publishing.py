"""Predicts which of a pack's files `comfy node publish` leaves out, and which of its code rules they break."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from comfy_test.analysis.registry.code_rules import RULES
from comfy_test.errors import BrokenError
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.routes import delivered, includes_of
from comfy_test.model.job import RuleViolation

_FILES_AT_A_TIME = 100
_RUFF_SECONDS = 120


def left_out_of_archive(pack: Checkout) -> dict[str, str]:
    """Return the pack's files that its archive would lack, each with the reason."""
    if pack.release:
        return {}
    forced, tracked, route = includes_of(pack.source), pack.files.tracked, delivered(pack, "registry")
    submodules, withheld, left_out = tuple(f"{path}/" for path in route.submodules), set(route.withheld), {}
    for path in (path for path in pack.files.paths if not f"{path}/".startswith(forced)):
        if path in withheld:
            left_out[path] = "it is in a git submodule" if path.startswith(submodules) else ".comfyignore names it"
        elif tracked and path not in tracked:
            left_out[path] = "git does not track it"
        # git prints such a name in quotes, and comfy-cli then finds no file of that name.
        elif tracked and not path.isascii():
            left_out[path] = "its name is not ASCII"
    return left_out


def rule_violations(root: Path, files: Sequence[str]) -> Iterator[RuleViolation]:
    """Run ruff with the Registry's rules.

    The pack's own ruff settings are ignored, as they could make ruff edit files.
    """
    command = [sys.executable, "-P", "-m", "ruff", "check", "--isolated", "--no-cache", "--no-fix", "--exit-zero"]
    command += ["--output-format=json", f"--select={','.join(RULES)}", "--"]
    for start in range(0, len(files), _FILES_AT_A_TIME):
        paths = {str(root / path): path for path in files[start : start + _FILES_AT_A_TIME]}
        try:
            done = subprocess.run([*command, *paths], capture_output=True, timeout=_RUFF_SECONDS, check=True)
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stderr", None) or b"it ran out of time").decode(errors="replace").strip()
            raise BrokenError(f"ruff, which the level `registry` runs, failed: {said}") from None
        for found in json.loads(done.stdout):
            if found["code"] in RULES:
                file = paths.get(found["filename"], found["filename"])
                yield RuleViolation(rule=found["code"], file=file, line=found["location"]["row"])
