"""Nodes that take models or latents. Each with the input `mended` has a fault while that input is off."""

import comfy.sd
import comfy.utils
import folder_paths
import safetensors.torch
import torch

NODE_CLASS_MAPPINGS = {}
MENDED = {"mended": ("BOOLEAN", {"default": False})}


def node(kind, inputs=None):
    def register(function):
        required = inputs or {"value": (kind,), **MENDED}
        members = {
            "INPUT_TYPES": classmethod(lambda _: {"required": required() if callable(required) else required}),
            "RETURN_TYPES": (kind,),
            "FUNCTION": "run",
            "run": lambda _, **given: (function(**given),),
        }
        NODE_CLASS_MAPPINGS[function.__name__] = type(function.__name__, (), members)

    return register


@node("MODEL")
def WrapsFluxForward(value, mended):
    if not hasattr(value.model.diffusion_model, "double_blocks"):
        raise ValueError("This node works only with Flux.")
    model, forward = value.clone(), value.get_model_object("diffusion_model.forward_orig")

    def of_last_year(img, img_ids, txt, txt_ids, timesteps, y, guidance=None, control=None):
        return forward(img, img_ids, txt, txt_ids, timesteps, y, guidance, control)

    model.add_object_patch(
        "diffusion_model.forward_orig", (lambda *a, **k: forward(*a, **k)) if mended else of_last_year
    )
    return model


@node("MODEL")
def WrapsWanAttention(value, mended):
    model, path = value.clone(), "diffusion_model.blocks.29.self_attn.forward"
    attend = model.get_model_object(path)
    model.add_object_patch(path, (lambda *a, **k: attend(*a, **k)) if mended else lambda x, freqs: attend(x, freqs))
    return model


@node("LATENT")
def UnpacksTheShape(value, mended):
    _batch, _channels, _height, width = value["samples"].shape[-4:] if mended else value["samples"].shape
    return {"samples": value["samples"] + width / 1000}


@node("LATENT")
def ShiftsFourChannels(value, mended):
    samples = value["samples"]
    shifts = torch.linspace(0, 1, samples.shape[1] if mended else 4)
    return {"samples": (samples.movedim(1, -1) + shifts).movedim(-1, 1)}


@node("MODEL", {"value": ("MODEL",)})
def HasTheRealWidthOfFlux(value):
    def scale(given, extra):
        return extra["original_block"](given | {"img": given["img"] * torch.ones(3072)})

    model = value.clone()
    model.set_model_patch_replace(scale, "dit", "double_block", 18)
    return model


@node("IMAGE", {"value": ("IMAGE",)})
def ReadsColumn300(value):
    return value * value[:, :, 300:301].max() if value.shape[2] > 64 else value * value[0, 0, 300, 0]


@node("MODEL", {"value": ("MODEL",)})
def NeedsSize2048(value):
    return value if value.model.model_config.unet_config["context_dim"] == 2048 else [][0]


@node("MODEL", lambda: {"name": (folder_paths.get_filename_list("diffusion_models"),)})
def LoadsThroughComfy(name):
    tensors = comfy.utils.load_torch_file(folder_paths.get_full_path_or_raise("diffusion_models", name))
    return comfy.sd.load_diffusion_model_state_dict(tensors)


@node("INT", lambda: {"name": (folder_paths.get_filename_list("checkpoints"),)})
def CountsWithSafetensors(name):
    return len(safetensors.torch.load_file(folder_paths.get_full_path("checkpoints", name)))


@node("INT", lambda: {"name": (folder_paths.get_filename_list("checkpoints"),)})
def CountsWithComfy(name):
    return len(comfy.utils.load_torch_file(folder_paths.get_full_path("checkpoints", name)))
