import threading

from aiohttp import web
from server import PromptServer

answered = threading.Event()


@PromptServer.instance.routes.post("/waits/answer")
async def answer(_):
    answered.set()
    return web.json_response({})


class Asks:
    RETURN_TYPES = ()
    FUNCTION = "run"
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"pause": ("BOOLEAN", {"default": False})}}

    def run(self, pause):
        if pause:
            PromptServer.instance.send_sync("waits.question", {})
            answered.wait()
        return ()


NODE_CLASS_MAPPINGS = {"Asks": Asks}
WEB_DIRECTORY = "web"
