"""The conditions in which nodes are run that nobody chose to run: no network, no secrets, and the kit's nodes."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from comfy_test.runner.live import Live
from comfy_test.runner.network import cut
from comfy_test.runner.session import Session

KIT = "comfy-test-kit"
_NO_RETRIES = {"HF_HUB_OFFLINE": "1", "PIP_RETRIES": "0"}
"""Both would go on trying for many seconds."""


@contextmanager
def staged(session: Session, live: Live) -> Iterator[str | None]:
    """Yields why the network is not cut, if it is not. ComfyUI is ended before and after."""
    kit = session.job.places.custom_nodes / KIT
    # On tensors this small, threads only wait for each other: on a busy machine, a hundred times as long as they work.
    variables = {"OMP_NUM_THREADS": "1", **dict.fromkeys(session.job.secrets)}
    with ExitStack() as held:
        still_open = held.enter_context(cut(session))
        held.enter_context(session.target.with_variables(variables | ({} if still_open else _NO_RETRIES)))
        live.stop()
        live.close_page()
        live.unwatched = True
        shutil.copytree(Path(__file__).with_name("kit"), kit)
        try:
            yield still_open
        finally:
            live.stop()
            live.unwatched = False
            shutil.rmtree(kit, ignore_errors=True)
