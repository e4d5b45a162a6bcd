"""Faults that show only when nodes are run or handled, in a pack with no workflow."""

import ctypes
import os
import threading
import time

import folder_paths
import numpy as np
import torch
from PIL import Image

NODE_CLASS_MAPPINGS = {}
WEB_DIRECTORY = "web"
IMAGE = ("IMAGE",)
LOCK = threading.Lock()


def node(returns, optional=None, hidden=None, **required):
    def register(function):
        inputs = {"required": required, "optional": optional or {}, "hidden": hidden or {}}
        members = {"RETURN_TYPES": (returns,), "FUNCTION": "run", "run": staticmethod(function)}
        members["INPUT_TYPES"] = classmethod(lambda _: inputs)
        NODE_CLASS_MAPPINGS[function.__name__] = type(function.__name__, (), members)
        return function

    return register


def through_pillow(image):
    return Image.fromarray((image.squeeze().numpy() * 255).astype(np.uint8))


@node("IMAGE", image=IMAGE)
def OneAtATime(image):
    return (torch.from_numpy(np.array(through_pillow(image)) / np.float32(255))[None],)


@node("INT", optional={"reference": IMAGE})
def MayMeasure(reference=None):
    height, _, _ = (0, 0, 0) if reference is None else reference.squeeze(0).shape
    return (height,)


@node("INT", image=IMAGE)
def SameCause(image):
    return (through_pillow(image).width,)


@node("IMAGE", image=IMAGE)
def Stretch(image):
    return ((image - image.min()) / (image.max() - image.min()),)


@node("INT", mask=("MASK",))
def LeftEdge(mask):
    return (int(mask.nonzero()[:, 2].min()),)


@node("INT", parts=("INT", {"default": 4, "min": 0, "max": 16}))
def Share(parts):
    return (100 // parts,)


@node("FLOAT", seed=("INT", {"default": 0, "min": 0, "max": 2**64 - 1}))
def Draw(seed):
    return (np.random.RandomState(seed).rand(),)


@node("INT", mode=(["fast", "fine", "forgotten"],))
def Choose(mode):
    return ({"fast": 1, "fine": 2}[mode],)


@node("STRING", text=("STRING", {"default": "hello"}))
def Spell(text):
    return (text.encode("ascii").hex(),)


@node("IMAGE", image=IMAGE, optional={"mask": ("MASK",)})
def NeedsItsOption(image, mask=None):
    return (image * mask[..., None],)


@node("INT", hidden={"info": "EXTRA_PNGINFO", "own": "UNIQUE_ID"})
def CountsNodes(info, own):
    count = len(info["workflow"]["nodes"])
    return (count + int(own),)


@node("MODEL", model=("MODEL",))
def OldPatch(model):
    patched = model.clone()
    patched.set_model_attn1_patch(lambda query, key: (query, key))
    return (patched,)


def stride(step):
    return sum(step for _ in range(1000)) // 1000


@node("INT", step=("INT", {"default": 1, "min": 0, "max": 8}))
def Walks(step):
    place = 0
    while place < 10:
        place += stride(step)
    return (place,)


@node("INT", flush=("BOOLEAN",))
def Collects(flush):
    with LOCK:
        return (flushed() if flush else 0,)


def flushed():
    with LOCK:
        return 1


@node("IMAGE", image=IMAGE, in_place=("BOOLEAN",))
def SlowWhenLarge(image, in_place):
    while image.shape[1] >= 512:
        time.sleep(0.1)
    return ((image if in_place else image.clone()).mul_(0.5),)


@node("INT", unsafe=("BOOLEAN",))
def Crashes(unsafe):
    return (ctypes.string_at(0)[0] if unsafe else 0,)


@node("INT", thing=("NOBODY_MAKES_THIS",))
def Unfed(thing):
    return (0,)


for name in ("Forgetful", "Unremovable"):
    NODE_CLASS_MAPPINGS[name] = type(name, (NODE_CLASS_MAPPINGS["Choose"],), {"run": lambda *_, **__: (0,)})
    NODE_CLASS_MAPPINGS[name].INPUT_TYPES = classmethod(lambda _: {"required": {"amount": ("INT", {"default": 1})}})


class StaleLoader:
    RETURN_TYPES = ("STRING",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        names = [name for name in os.listdir(folder_paths.get_input_directory()) if name.endswith(".txt")]
        return {"required": {"file": (sorted(names),)}}

    @classmethod
    def IS_CHANGED(cls, file):
        return file

    def run(self, file):
        with open(folder_paths.get_annotated_filepath(file), encoding="utf-8") as text:
            return (text.read(),)


NODE_CLASS_MAPPINGS["StaleLoader"] = StaleLoader
