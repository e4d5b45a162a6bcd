"""The conditions in which nodes are run that nobody chose to run: no network, no secrets, and the kit's nodes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from comfy_test.runner.levels.network import cut
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.session import Session

KIT = "comfy-test-kit"
_NO_RETRIES = {"HF_HUB_OFFLINE": "1", "PIP_RETRIES": "0"}
"""Both would go on trying for many seconds."""


@contextmanager
def isolated(session: Session, runtime: Runtime) -> Iterator[str | None]:
    """Yields why the network is not cut, if it is not. ComfyUI is ended before and after."""
    # On tensors this small, threads only wait for each other: on a busy machine, a hundred times as long as they work.
    variables = {"OMP_NUM_THREADS": "1", **dict.fromkeys(session.job.secrets)}
    with cut(session) as still_open:
        variables |= {} if still_open else _NO_RETRIES
        server = runtime.server_options.extended(variables, plugins={KIT: Path(__file__).with_name("kit")})
        with runtime.using(server, replace(runtime.page_options, preload=False)):
            runtime.close_page()
            yield still_open
