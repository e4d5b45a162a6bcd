"""A panel that asks a language model for prompt styles, a library that keeps them, and a node that applies one."""

from pathlib import Path

import folder_paths
from aiohttp import web
from server import PromptServer

from .library import Library, Refused

library = Library(Path(folder_paths.get_user_directory(), "assistant"))


@PromptServer.instance.routes.post("/assistant/{action}")
async def act(request):
    try:
        return web.json_response(library.act(request.match_info["action"], await request.json()))
    except Refused as refusal:
        return web.json_response({"error": str(refusal)}, status=409)


class AssistantStyle:
    CATEGORY = "assistant"
    FUNCTION = "apply"
    RETURN_TYPES = ("STRING",)
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"subject": ("STRING", {"default": "a lighthouse"}), "style": ("STRING", {"default": ""})}}

    @classmethod
    def IS_CHANGED(cls, subject, style):
        return str(library.styles())

    def apply(self, subject, style):
        """With no style named, the newest."""
        prompts = [each["prompt"] for each in library.styles() if style in ("", each["name"])]
        text = ", ".join([subject, *prompts[-1:]])
        return {"ui": {"text": [text]}, "result": (text,)}


NODE_CLASS_MAPPINGS = {"AssistantStyle": AssistantStyle}
WEB_DIRECTORY = "web"
