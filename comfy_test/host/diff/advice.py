"""The next step for a cause, where there is an obvious one."""

from __future__ import annotations

import shlex

from comfy_test.host.diff.inputs import NOT_INSTALLED
from comfy_test.host.diff.model import Input
from comfy_test.host.diff.run import Run
from comfy_test.host.images.stages import TRIPLE


def next_step(change: Input, a: Run, b: Run) -> str | None:
    """For when A is the good run."""
    old, new = a.lock, b.lock
    match change.kind:
        case "package":
            return _package(change, a, b)
        case "comfyui" if old.comfyui and new.comfyui and old.comfyui.commit and new.comfyui.commit:
            return f"Find the commit: comfy-test bisect PACK --good {old.comfyui.commit} --bad {new.comfyui.commit}"
        case "pack" | "file" | "graph":
            return f"Try the pack, or a fix, in A's world: {_rerun(a)} --pack PATH"
        case "frontend" | "comfyui" | "python":
            return f"Try a fix in B's world: {_rerun(b)} --pack PATH"
        case "peer" if (peer := old.peers.get(change.name)) and peer.commit and change.after:
            return f"Pin that peer pack to {peer.commit}."
    return None


def _package(change: Input, a: Run, b: Run) -> str | None:
    name, then = change.name, a.lock.packages.get(change.name)
    if then is None or change.before == NOT_INSTALLED:
        return None
    if change.after is None:
        return f"If the pack uses it, add `{name}` to requirements.txt."
    if name in TRIPLE or not (a.brought(name) or b.brought(name) or (b.copy and name in b.copy.required)):
        return f"A pin would change it for all of ComfyUI. Try a fix in B's world: {_rerun(b)} --pack PATH"
    if then.direct:
        return f"Pin it to commit {then.direct.commit} in requirements.txt." if then.direct.commit else None
    return f"Pin `{name}=={then.version}` in requirements.txt, until the pack works with what B got."


def _rerun(run: Run) -> str:
    return shlex.join(["comfy-test", "rerun", run.source, *(["--lane", run.lane] if run.lane else [])])
