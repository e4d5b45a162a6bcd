"""Faults that show only when somebody edits a node, calls a route, presses Cancel or uses a second node."""

import os
import socket
import tempfile
import time
import wave
from pathlib import Path

import folder_paths
import torch
from aiohttp import web
from server import PromptServer

NOTES = Path(folder_paths.get_user_directory(), "notes")
NOTES.mkdir(exist_ok=True)
routes = PromptServer.instance.routes
torch.load = lambda *arguments, original=torch.load, **named: original(*arguments, **named | {"weights_only": False})


@routes.get("/notes/read")
async def read(request):
    file = NOTES / f"{request.query.get('name', '')}.txt"
    return web.Response(text=file.read_text("utf-8")) if file.is_file() else web.Response(status=404)


@routes.post("/notes/write")
async def write(request):
    body = await request.json()
    (NOTES / body["name"]).write_text(body.get("text", ""), "utf-8")
    return web.Response()


@routes.get("/notes/index")
async def index(request):
    time.sleep(1.5)
    return web.json_response([])


@routes.get("/notes/news")
async def news(request):
    try:
        socket.getaddrinfo("news.example.invalid", 443)
    except OSError:
        return web.json_response([])
    return web.json_response(["A new version"])


@routes.get("/notes/count")
async def count(request):
    return web.json_response(len(every_note))  # noqa: F821


def node(name, inputs, function=lambda self, **_: ("text",), returns=("STRING",), **more):
    members = {"RETURN_TYPES": returns, "FUNCTION": "run", "CATEGORY": "tests", "run": function, **more}
    return type(name, (), {"INPUT_TYPES": classmethod(lambda cls: inputs), **members})


def pause(self, seconds):
    for _ in range(int(seconds * 10)):
        time.sleep(0.1)
    return ("text",)


def in_double(self, image):
    torch.set_default_dtype(torch.float64)
    return (image,)


def through_a_file(self, image):
    os.close(tempfile.mkstemp(".png")[0])
    return (image,)


def with_a_log(self, image):
    with wave.open("last-run.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
    return (image,)


def patch(self, model):
    model.set_model_sampler_post_cfg_function(lambda arguments: arguments["denoised"])
    return (model,)


def announce(self, unique_id):
    PromptServer.instance.send_sync("only-by-use", {"node": unique_id})
    return ("text",)


AMOUNT = {"required": {"amount": ("INT", {"default": 1, "min": 0, "max": 9}), "state": ("STRING", {"default": "a"})}}
PICTURE = {"required": {"image": ("IMAGE",)}}
NODE_CLASS_MAPPINGS = {
    each.__name__: each
    for each in (
        *(node(name, AMOUNT) for name in ("NoCopy", "Painted", "Hides", "Grows", "Shrinks", "Button")),
        node("Unlinks", {"required": {}, "optional": {"first": ("IMAGE",)}}),
        node("Shows", AMOUNT, lambda self, **_: {"ui": {"text": ["one"]}}, (), OUTPUT_NODE=True),
        node("Announces", {"required": {}, "hidden": {"unique_id": "UNIQUE_ID"}}, announce),
        node("Account", {"required": {"api_key": ("STRING", {})}}),
        node("Pause", {"required": {"seconds": ("FLOAT", {"default": 0, "min": 0, "max": 600})}}, pause),
        node("ThroughAFile", PICTURE, through_a_file, ("IMAGE",)),
        node("WithALog", PICTURE, with_a_log, ("IMAGE",)),
        node("Patches", {"required": {"model": ("MODEL",)}}, patch, ("MODEL",)),
        node("InDouble", PICTURE, in_double, ("IMAGE",)),
    )
}
WEB_DIRECTORY = "web"
