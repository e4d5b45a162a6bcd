"""The client through which a test controls a fake model."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import requests

from comfy_test.errors import ConfigError

OWNER = "comfy-test"
_SECONDS = 30


@dataclass(frozen=True)
class FakeModel:
    """A fake model server, as a test uses it."""

    url: str
    """The base URL to give to an OpenAI client."""

    def play(self, *answers: str | dict[str, Any]) -> None:
        """Set the model's next answers. Those that are not used are dropped before the next attempt."""
        response = self._ask("POST", "script", json=answers)
        if not response.ok:
            raise ConfigError(response.json()["error"]["message"])

    def answers(self) -> bool:
        """Return whether a comfy-test fake model answers at this URL."""
        with suppress(requests.RequestException, LookupError, TypeError):
            return bool(self._ask("GET", "models").json()["data"][0]["owned_by"] == OWNER)
        return False

    def _ask(self, method: str, path: str, **options: Any) -> requests.Response:
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, f"{self.url.rstrip('/')}/{path}", timeout=_SECONDS, **options)
