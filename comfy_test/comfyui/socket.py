"""A client for ComfyUI's WebSocket, on which the server reports the progress of prompts."""

from __future__ import annotations

import json
import socket
import time
from contextlib import suppress
from urllib.parse import urlsplit

import websocket

from comfy_test.errors import ServerError
from comfy_test.model.workflow import Json


class MessageSocket:
    """A connection to ComfyUI's WebSocket, which reconnects by itself as the frontend does.

    Connect before you post a prompt, because the server does not repeat earlier messages.
    """

    def __init__(self, base_url: str, client_id: str) -> None:
        self.client_id = client_id
        self._address = urlsplit(base_url)
        self._socket: websocket.WebSocket | None = None
        self._lost = 0.0

    def __enter__(self) -> MessageSocket:
        try:
            self._connect(30)
        except (OSError, websocket.WebSocketException) as error:
            raise ServerError("ComfyUI's socket can't be opened.", str(error)) from error
        return self

    def __exit__(self, *_: object) -> None:
        if self._socket:
            self._socket.shutdown()  # type: ignore[no-untyped-call]

    @property
    def down_seconds(self) -> float:
        """How long the connection has been down, or 0 if it is up."""
        return 0 if self._socket else time.monotonic() - self._lost

    def receive(self, seconds: float) -> list[Json]:
        """Return a list with the next message, or an empty list if none comes in time. Skip binary previews."""
        if self._socket is None:
            time.sleep(seconds)
            with suppress(OSError, websocket.WebSocketException):
                self._connect(1)
            return []
        self._socket.settimeout(seconds)
        try:
            frame = self._socket.recv()
        except websocket.WebSocketTimeoutException:
            return []
        except (OSError, UnicodeDecodeError, websocket.WebSocketException):
            self._socket, self._lost = None, time.monotonic()
            return []
        return [json.loads(frame)] if isinstance(frame, str) and frame else []

    def _connect(self, seconds: float) -> None:
        # The socket is created here, because the library would look for a proxy in the environment.
        plain = socket.create_connection((self._address.hostname, self._address.port), seconds)
        url = f"ws://{self._address.netloc}/ws?clientId={self.client_id}"
        # The library's own check of UTF-8 is slow, and decoding the message checks the same.
        opened = websocket.create_connection(url, socket=plain, skip_utf8_validation=True)
        opened.recv()  # The first status message shows that the server now knows this client.
        self._socket = opened
