"""A fake model, as a test sees it."""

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
    url: str
    """What an OpenAI client takes as its base URL."""

    def play(self, *answers: str | dict[str, Any]) -> None:
        """Its next answers. What is left of them is dropped before the next attempt."""
        response = self._ask("POST", "script", json=answers)
        if not response.ok:
            raise ConfigError(response.json()["error"]["message"])

    def answers(self) -> bool:
        with suppress(requests.RequestException, LookupError, TypeError):
            return bool(self._ask("GET", "models").json()["data"][0]["owned_by"] == OWNER)
        return False

    def _ask(self, method: str, path: str, **options: Any) -> requests.Response:
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, f"{self.url.rstrip('/')}/{path}", timeout=_SECONDS, **options)
