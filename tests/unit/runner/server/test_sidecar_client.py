import socket
from contextlib import ExitStack

import pytest

from comfy_test.errors import BrokenError
from comfy_test.model.job import SidecarJob
from comfy_test.runner.server import sidecar_client


def test_a_sidecar_that_accepts_connections_and_answers_none_is_given_up(monkeypatch):
    monkeypatch.setattr(sidecar_client, "_PING_SECONDS", 0.01)
    monkeypatch.setattr(sidecar_client, "_SILENCE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as paused, ExitStack() as held:
        job = SidecarJob(port=paused.getsockname()[1], token="t", width=1, height=1, patience_seconds=600)
        client = sidecar_client.SidecarClient(job, held)
        for route in ("/open", "/close"):
            with pytest.raises(BrokenError, match="may be paused"):
                client.fetch(route)
