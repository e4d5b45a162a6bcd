"""The level `custom`, which runs the pack's own hook in a child process while the server is up."""

from __future__ import annotations

import sys
from pathlib import Path

import comfy_test
from comfy_test.runner.levels.custom.context import HookJob
from comfy_test.runner.observations import Raised
from comfy_test.runner.process.child import Child, spawn
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    """Run the pack's hook, and report an error if it raises, exits or runs out of time."""
    session, runtime, job = context.session, context.runtime, context.session.job
    server = runtime.server()
    hook_job, verdict = (Path(job.places.work, name) for name in ("hook-job.json", "hook-verdict.json"))
    asked = HookJob(
        job=job.without_keys(),
        server_pid=None if job.attached else server.child.process.pid,
        comfyui_version=server.api.get_system_stats().get("system", {}).get("comfyui_version"),
        registered_nodes=tuple(runtime.definitions),
        stubbed=tuple(name for name in job.cuda_packages if not session.target.can_import(name)),
        verdict=str(verdict),
    )
    hook_job.write_text(asked.model_dump_json(), "utf-8")
    verdict.unlink(missing_ok=True)
    env = {**session.target.environment(), "PYTHONPATH": str(Path(comfy_test.__file__).parents[1])}
    # The child is started by its path. With -m, the working folder, which is the pack's, would come first on sys.path.
    command = [sys.executable, str(Path(__file__).with_name("__main__.py")), str(hook_job)]
    exit_code = Child(spawn(command, session.source.root, env), session.events, "hook").wait(job.limits.hook_seconds)

    hook, hint = str(job.config.custom), "The hook is the pack's own check. Fix what it found, or fix the hook."
    if not verdict.exists():
        how = f"exited with code {exit_code}" if exit_code is not None else f"ran past {job.limits.hook_seconds} s"
        session.report(Evidence("hook-failed", f"{hook} {how} before it returned.", hint, file=hook))
    elif text := verdict.read_text("utf-8"):
        raised = Raised.model_validate_json(text)
        line = next((frame.line for frame in reversed(raised.frames) if frame.file.endswith(hook)), None)
        detail = raised.trace.replace(f"{session.source.root}/", "")
        session.report(Evidence("hook-failed", f"{hook} failed: {raised}", hint, file=hook, line=line, detail=detail))
