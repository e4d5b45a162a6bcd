"""Runs a pack's custom hook in this process, as `python __main__.py HOOK_JOB_FILE`."""

import importlib.util
import sys
import traceback
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.runner.levels.custom.context import HookJob, context_for
from comfy_test.runner.observations import Raised, frames_in


def call(asked: HookJob) -> None:
    """Import the hook's file, and call its `run(ctx)` or `check(ctx)`."""
    file = Path(str(asked.job.config.custom)).resolve()
    sys.path[0] = str(file.parent)
    spec = importlib.util.spec_from_file_location("comfy_test_hook", file)
    if spec is None or spec.loader is None:
        raise ConfigError(f"{file.name} is not a Python file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    entry = getattr(module, "run", None) or getattr(module, "check", None)
    if not callable(entry):
        raise ConfigError(f"{file.name} defines neither run(ctx) nor check(ctx).")
    entry(context_for(asked))


def main(asked: HookJob) -> None:
    """Run the hook and write the verdict file, which is empty after a pass and otherwise holds the exception."""
    verdict = ""
    try:
        call(asked)
    except BaseException as error:  # noqa: BLE001 - whatever a hook raises is its verdict.
        frames = [frame for frame in frames_in(traceback.format_exc()) if frame.file != __file__]
        verdict = Raised(type=type(error).__name__, message=str(error), frames=tuple(frames)).model_dump_json()
    Path(asked.verdict).write_text(verdict, "utf-8")


if __name__ == "__main__":
    main(HookJob.model_validate_json(Path(sys.argv[1]).read_bytes()))
