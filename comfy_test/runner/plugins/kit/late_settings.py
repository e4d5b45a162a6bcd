"""Applies the variables that libraries read only as they are imported, for a server that got them while it ran."""

from __future__ import annotations

import os
import sys
from typing import Any


def apply() -> None:
    """Put Hugging Face's client offline, and limit the threads of torch, as the variables say."""
    if os.environ.get("HF_HUB_OFFLINE") and (constants := sys.modules.get("huggingface_hub.constants")):
        vars(constants)["HF_HUB_OFFLINE"] = True
    executor = sys.modules["execution"].PromptExecutor
    execute = executor.execute

    def with_few_threads(*arguments: Any, **named: Any) -> Any:
        # OpenMP keeps this number for each thread, so it must be set in the one that runs prompts.
        sys.modules["torch"].set_num_threads(int(os.environ.get("OMP_NUM_THREADS", "1")))
        return execute(*arguments, **named)

    executor.execute = with_few_threads
