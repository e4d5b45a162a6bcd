"""Has ComfyUI's own code build a stand-in. Only while it does are constructors narrowed and weights drawn at random."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pkgutil import resolve_name
from typing import Any
from unittest import mock

from .offer import NoStandInError, wrap, wrapped

_BUILDERS = (
    "comfy.sd:load_state_dict_guess_config",
    "comfy.sd:load_diffusion_model_state_dict",
    "comfy.sd:load_text_encoder_state_dicts",
    "comfy.sd:VAE.__init__",
    "comfy.controlnet:load_controlnet_state_dict",
    "comfy.clip_vision:load_clipvision_from_sd",
)
_KL = {"ch": 32, "ch_mult": [1, 1, 1, 1], "num_res_blocks": 1}
_HUNYUAN = {"block_out_channels": [32, 32, 32, 64, 64], "num_res_blocks": 1}
_QWEN3_VISION = {"hidden_size": 64, "num_heads": 1, "intermediate_size": 32}
_NARROW: dict[str, dict[str, Any]] = {
    "comfy.ldm.modules.diffusionmodules.model:Encoder": _KL,
    "comfy.ldm.modules.diffusionmodules.model:Decoder": _KL,
    "comfy.ldm.wan.vae2_2:WanVAE": {"dim": 16, "dec_dim": 16},
    "comfy.ldm.hunyuan_video.vae_refiner:Encoder": _HUNYUAN,
    "comfy.ldm.hunyuan_video.vae_refiner:Decoder": _HUNYUAN,
    "comfy.ldm.lightricks.vae.causal_video_autoencoder:Encoder": {"base_channels": 8},
    "comfy.ldm.lightricks.vae.causal_video_autoencoder:Decoder": {"base_channels": 8},
    "comfy.ldm.anima.model:LLMAdapter": {"num_layers": 1},
    "comfy.ldm.krea2.model:SingleStreamDiT": {"multiplier": 1, "txtkvheads": 1},
    "comfy.text_encoders.qwen_vl:Qwen2VLVisionTransformer": {
        "hidden_size": 80,
        "num_heads": 1,
        "num_layers": 2,
        "intermediate_size": 32,
    },
}
"""For each class, the arguments that replace those of its constructor."""
_VOCABULARY, _LARGEST_TABLE = 1021, 4096
_HEAD = 64
_POOL = 65_537
_LORA_LAYERS = 8
_is_building: list[bool] = []


def install() -> None:
    """Wrap the functions with which ComfyUI builds a model from the tensors of a file."""
    for builder in _BUILDERS:
        wrap(builder, _build)
    wrap("comfy.sd:load_lora_for_models", _apply_lora)


def _recipes_in(value: Any) -> Iterator[Any]:
    for tensors in value if isinstance(value, list) else [value]:
        values = tensors.values() if isinstance(tensors, dict) else ()
        yield next(filter(None, (getattr(each, "comfy_test_recipe", None) for each in values)), None)


def _build(original: Any, *arguments: Any, **named: Any) -> Any:
    recipes = [recipe for value in (*arguments, *named.values()) for recipe in _recipes_in(value) if recipe]
    if not recipes or _is_building:  # One builder may call another.
        return original(*arguments, **named)
    try:
        with _building(recipes):
            return original(*arguments, **named)
    except Exception as error:
        labels = " and ".join(recipe["label"] for recipe in recipes)
        what = f"a real model, as this ComfyUI can't build the stand-in for {labels} ({error!r:.200})"
        raise NoStandInError(what) from error


@contextmanager
def _building(recipes: list[Any]) -> Iterator[None]:
    changes: dict[tuple[str, str], Callable[..., Any]] = {
        **{(name, "__init__"): functools.partial(_with_arguments, given) for name, given in _NARROW.items()},
        ("comfy.model_detection", "model_config_from_unet"): functools.partial(_model_config, recipes[0]),
        ("comfy.model_detection", "convert_diffusers_mmdit"): lambda _, tensors, *__: dict(tensors),
        ("torch.nn:Module", "load_state_dict"): _load_or_draw,
    }
    # One loader may get both a real text encoder and a stand-in.
    changes |= {(name, "__init__"): narrow for recipe in recipes for name, narrow in _encoders_of(recipe).items()}
    with ExitStack() as patches:
        for (target, name), around in changes.items():
            with suppress(ImportError, AttributeError):  # An older ComfyUI lacks the newer families.
                owner = resolve_name(target)
                patches.enter_context(mock.patch.object(owner, name, wrapped(getattr(owner, name), around)))
        # With dynamic VRAM, a layer gets its weights only from the file, so there would be none to draw.
        with suppress(ImportError, AttributeError):
            patches.enter_context(mock.patch("comfy.memory_management.aimdo_enabled", False))
        _is_building.append(True)
        patches.callback(_is_building.clear)
        yield


def _encoders_of(recipe: Any) -> dict[str, Callable[..., Any]]:
    """Return the classes of the encoders that a recipe's tensors belong to, each with the function that narrows it."""
    classes: dict[str, tuple[str, Callable[..., Any]]] = {
        "text_model.": ("comfy.clip_model:CLIPEncoder", _clip_text),
        "vision_model.": (
            "comfy.clip_model:CLIPVision",
            _with_config({"num_hidden_layers": 3, "intermediate_size": 32}),
        ),
        "encoder.block.": ("comfy.text_encoders.t5:T5", _with_config({"num_layers": 2, "num_heads": 2, "d_ff": 32})),
        "model.visual.": ("comfy.text_encoders.qwen3vl:Qwen3VLVisionModel", _with_config(_QWEN3_VISION)),
        "model.layers.": ("comfy.text_encoders.llama:Llama2_", _language_model),
    }
    names = tuple(recipe["tensors"])
    return dict(row for start, row in classes.items() if recipe["config"] or any(n.startswith(start) for n in names))


def _with_arguments(changed: dict[str, Any], original: Any, *arguments: Any, **named: Any) -> None:
    original(*arguments, **named | changed)


def _with_config(changed: dict[str, Any]) -> Callable[..., None]:
    return lambda original, module, config, *rest, **named: original(module, config | changed, *rest, **named)


def _clip_text(original: Any, encoder: Any, *arguments: Any, **named: Any) -> None:
    """Build a CLIP encoder of one head, in which one layer repeats, so that a workflow can skip any layers."""
    call = inspect.signature(original).bind(encoder, *arguments, **named).arguments
    original(**call | {"num_layers": 1, "intermediate_size": 32})
    attention, width = encoder.layers[0].self_attn, call["embed_dim"]
    linear = functools.partial(call["operations"].Linear, dtype=call["dtype"], device=call["device"])
    attention.q_proj, attention.k_proj, attention.v_proj = (linear(width, _HEAD) for _ in range(3))
    attention.out_proj, attention.heads = linear(_HEAD, width), 1
    encoder.layers.extend([encoder.layers[0]] * (call["num_layers"] - 1))


def _language_model(original: Any, model: Any, config: Any, *arguments: Any, **named: Any) -> None:
    """Build a language model in which one layer repeats, because some families read the outputs of certain layers."""
    layers = config.num_hidden_layers
    config.num_hidden_layers = config.num_attention_heads = config.num_key_value_heads = 1
    config.intermediate_size, config.vocab_size, config.lm_head = 32, _LARGEST_TABLE + 1, False
    original(model, config, *arguments, **named)
    config.num_hidden_layers = layers
    model.layers.extend([model.layers[0]] * (layers - 1))


def _model_config(recipe: Any, _original: Any, *_: Any, **__: Any) -> Any:
    """Let ComfyUI choose the model's class from the real sizes, and then narrow them."""
    detection = sys.modules["comfy.model_detection"]
    source = inspect.getsource(detection)  # The class of an older ComfyUI refuses a key that its detection never sets.
    found = detection.model_config_from_unet_config({k: v for k, v in recipe["config"].items() if k in source})
    if found is None:
        raise LookupError("it does not know that family")
    found.unet_config |= recipe["narrow"]
    return found


def _load_or_draw(original: Any, module: Any, state_dict: Any, *arguments: Any, **named: Any) -> Any:
    """Load real weights as usual, and draw those of a stand-in, which ComfyUI has left uninitialised."""
    torch = sys.modules["torch"]
    if any(torch.is_tensor(each) and each.is_floating_point() and not each.is_meta for each in state_dict.values()):
        return original(module, state_dict, *arguments, **named)
    for part in module.modules():
        if isinstance(part, torch.nn.Embedding) and part.num_embeddings > _LARGEST_TABLE:
            # A real vocabulary has up to a billion weights, so the tokens share a few rows.
            part.weight = torch.nn.Parameter(part.weight.new_empty(_VOCABULARY, part.embedding_dim), False)
            part.register_forward_pre_hook(lambda _, given: (given[0] % _VOCABULARY, *given[1:]))
    for name, weights in module.named_parameters():
        values = _pool().repeat(weights.numel() // _POOL + 1)[: weights.numel()].view(weights.shape)
        if weights.squeeze().ndim > 1:
            weights.data.copy_(values.div_(weights[0].numel() ** 0.5))
        else:
            weights.data.copy_(values * 0.02 + name.endswith(("weight", "gamma", "scale")))
    for name, buffer in module.named_buffers():
        if name.endswith(("-of-means", "pos_embed")):  # These are read from the file too.
            buffer.fill_("std" in name)
    return torch.nn.modules.module._IncompatibleKeys([], [])


@functools.cache
def _pool() -> Any:
    """Return the random numbers that all weights repeat. Drawing each weight would take longer than the workflow."""
    torch = sys.modules["torch"]
    return torch.randn(_POOL, generator=torch.Generator().manual_seed(0))


def _apply_lora(original: Any, model: Any, clip: Any, lora: Any, *arguments: Any, **named: Any) -> Any:
    """Replace a stand-in LoRA by one of rank 1 for a few layers of the model that it meets."""
    if any(_recipes_in(lora)):
        weights = model.model.state_dict() if model else {}
        layers = [(key, each.shape) for key, each in weights.items() if key.endswith(".weight") and each.ndim == 2]
        lora = {
            f"{key.removesuffix('.weight')}.lora_{side}.weight": sys.modules["torch"].full(shape, 0.01)
            for key, (rows, columns) in layers[:: len(layers) // _LORA_LAYERS + 1]
            for side, shape in (("up", (rows, 1)), ("down", (1, columns)))
        }
    return original(model, clip, lora, *arguments, **named)
