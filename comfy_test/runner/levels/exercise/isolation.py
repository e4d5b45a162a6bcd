"""Isolates the nodes that the user did not choose to run: they get no secrets, and don't wait for a network."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from comfy_test.runner.plugins import plugin
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.session import Session

_NO_RETRIES = {"HF_HUB_OFFLINE": "1", "PIP_RETRIES": "0"}
"""Variables that stop Hugging Face's client and pip from retrying for many seconds without a network."""


@contextmanager
def isolated(session: Session, runtime: Runtime, has_network: bool) -> Iterator[None]:
    """Within the block, run ComfyUI with the plugin `kit`, and without the run's secrets.

    A running server is kept if the run has no secret, which saves a boot. ComfyUI is stopped after the block.
    """
    # On tensors this small, threads only wait for each other. On a busy machine they wait a hundred times as long as
    # they work.
    variables = {"OMP_NUM_THREADS": "1", **dict.fromkeys(session.job.secrets), **({} if has_network else _NO_RETRIES)}
    server = runtime.server_options.extended(variables, plugin("kit"))
    with runtime.using(server, replace(runtime.page_options, preload=False), in_place=True):
        yield
