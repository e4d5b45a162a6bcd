"""Sound alone. It claims an id, a route, a module name, a patch and an extension name that its twin claims too."""

import os
import sys

import comfy.utils
from aiohttp import web
from server import PromptServer

sys.path.append(os.path.dirname(__file__))
import shared_name

WEB_DIRECTORY = "web"
comfy.utils.set_progress_bar_enabled = lambda enabled: None


@PromptServer.instance.routes.get("/presets/{two}")
async def presets(request):
    return web.json_response([])


class Two:
    RETURN_TYPES = ("INT",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def run(self):
        return (shared_name.two(),)


NODE_CLASS_MAPPINGS = {"Two": Two, "Both": type("Both", (Two,), {})}
