"""Stands in for the pack that comfy-test 0.4 clones into each install, to have the server judge a workflow."""

from typing import Any

import execution  # type: ignore[import-not-found]
from aiohttp import web
from server import PromptServer  # type: ignore[import-not-found]

NODE_CLASS_MAPPINGS: dict[str, Any] = {}


async def validate(request: web.Request) -> web.Response:
    valid, error, _, node_errors = await execution.validate_prompt("judged", (await request.json())["prompt"], None)
    return web.json_response({"valid": valid, "error": error, "node_errors": node_errors})


PromptServer.instance.routes.post("/validate")(validate)
