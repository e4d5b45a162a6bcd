"""The plans of a run that is not made: for the commands that only print its images or its Jobs."""

from __future__ import annotations

from comfy_test.host.git import Git
from comfy_test.host.pack.config import read_config
from comfy_test.host.pack.opening import open_pack
from comfy_test.host.plan import Plan, plan_run
from comfy_test.host.request import Request
from comfy_test.host.scratch import scratch_folder


def foreseen(request: Request, git: Git) -> tuple[str, list[Plan]]:
    """With the pack's name. A remote pack's clone is gone on return."""
    with scratch_folder() as scratch:
        pack = open_pack(request, scratch, git)
        return pack.name, plan_run(request, pack, read_config(pack.root, pack.source.files, request.config), git)
