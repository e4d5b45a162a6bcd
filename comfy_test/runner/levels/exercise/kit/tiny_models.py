"""A tiny Stable Diffusion 1.5 in ComfyUI's own classes, with all its blocks and a hundredth as many weights."""

from __future__ import annotations

from importlib import import_module
from typing import Any

_UNET = {
    "in_channels": 4,
    "out_channels": 4,
    "image_size": 32,
    "model_channels": 32,
    "channel_mult": [1, 1, 2, 2],  # A latent of 8 by 8 ends as one pixel, and a group norm needs two values.
    "num_res_blocks": [2, 2, 2, 2],
    "context_dim": 768,
    "use_spatial_transformer": True,
    "transformer_depth": [1, 1, 1, 1, 1, 1, 0, 0],
    "transformer_depth_middle": 1,
    "transformer_depth_output": [1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0],
    "legacy": False,
}
_CLIP = {"num_hidden_layers": 3, "intermediate_size": 64}
_VAE = {"double_z": True, "z_channels": 4, "resolution": 256, "in_channels": 3, "out_ch": 3, "ch": 32, "dropout": 0.0}
_VAE |= {"ch_mult": [1, 1, 1, 1], "num_res_blocks": 1, "attn_resolutions": []}  # type: ignore[dict-item]
_POOL = 1 << 16


class TinyModels:
    """A node that outputs a small model, CLIP and VAE with random weights."""

    RETURN_TYPES = ("MODEL", "CLIP", "VAE")
    FUNCTION = "make"
    CATEGORY = "_for_testing"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        """Declare that the node has no inputs."""
        return {"required": {}}

    def make(self) -> tuple[Any, Any, Any]:
        """Build new models on each call, because a node may change the models that it is given."""
        torch, sd, devices = map(import_module, ("torch", "comfy.sd", "comfy.model_management"))
        config = import_module("comfy.supported_models").SD15(_UNET)
        config.set_inference_dtype(torch.float32, None)
        model = config.get_model({})
        _fill(model.diffusion_model)
        patcher = import_module("comfy.model_patcher").ModelPatcher
        options = {"clip_l_model_config": _CLIP, "dtype": torch.float32}
        clip = sd.CLIP(config.clip_target(), model_options=options)
        _fill(clip.cond_stage_model)
        vae = sd.VAE(sd={}, config={"params": {"ddconfig": _VAE, "embed_dim": 4}}, dtype=torch.float32)
        _fill(vae.first_stage_model)
        return patcher(model, devices.get_torch_device(), devices.unet_offload_device()), clip, vae


def _fill(module: Any) -> None:
    """Fill a module's weights, which ComfyUI leaves uninitialised, from a repeated pool of random numbers.

    Drawing each weight separately would take longer than running the node under test.
    """
    torch = import_module("torch")
    pool = torch.randn(_POOL - 1, generator=torch.Generator().manual_seed(0))
    for name, weights in module.named_parameters():
        values = pool.repeat(weights.numel() // len(pool) + 1)[: weights.numel()].reshape(weights.shape)
        if weights.ndim > 1:
            weights.data = values.div_(weights[0].numel() ** 0.5).to(weights.device)
        else:
            weights.data = (values * 0.02 + name.endswith("weight")).to(weights.device)
