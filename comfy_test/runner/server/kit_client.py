"""Calls the routes of the plugin `kit`, which give the runner what ComfyUI's own API does not offer."""

from __future__ import annotations

import re

from pydantic import TypeAdapter

from comfy_test.runner.observations import Place
from comfy_test.runner.server.process import Server


class Route(Place):
    """An HTTP route of the server, with the place of its handler."""

    method: str
    path: str

    @property
    def key(self) -> tuple[str, str]:
        """The method and the path without the names of its parameters, which is equal for routes that collide."""
        return self.method, re.sub(r"\{[^}]*\}", "{}", self.path)


def routes_of(server: Server) -> list[Route]:
    """Return every route of the server."""
    return TypeAdapter(list[Route]).validate_python(ask_the_kit(server, "routes") or [])


def ask_the_kit(server: Server, route: str, body: object = None, seconds: float = 60) -> object:
    """Call a route of the plugin `kit` and return its JSON, or None if a pack has broken the route."""
    url = f"{server.api.base_url}/comfy-test-kit/{route}"
    response = server.api.session.request("GET" if body is None else "POST", url, json=body, timeout=seconds)
    return response.json() if response.ok else None
