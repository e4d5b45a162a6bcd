"""Makes ComfyUI list, find and read the offered model files, which don't exist.

Code that opens such a file itself gets a FileNotFoundError, so a loader with weights of its own is never deceived.
"""

from __future__ import annotations

import base64
import functools
import io
import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from .offer import PACKS, callers, offer, wrap

_BUILDERS = {
    "checkpoints": {"load_state_dict_guess_config", "load_diffusion_model_state_dict"},
    "diffusion_models": {"load_diffusion_model_state_dict", "load_state_dict_guess_config"},
    "text_encoders": {"load_text_encoder_state_dicts"},
    "vae": {"VAE"},
    "loras": {"load_lora_for_models"},
    "controlnet": {"load_controlnet_state_dict"},
    "clip_vision": {"load_clipvision_from_sd"},
    "upscale_models": {"ModelLoader", "load_state_dict"},
}
"""For each folder, the names by which a pack's function shows that it lets ComfyUI build the model from the tensors."""


def install() -> None:
    """Wrap the functions with which ComfyUI lists, finds and reads model files."""
    wrap("folder_paths:get_filename_list", _list)
    wrap("folder_paths:get_full_path", _find)
    wrap("comfy.utils:load_torch_file", _read)


def _offered_in(folder: str) -> dict[str, Any]:
    return dict(offer().get("files", {}).get(sys.modules["folder_paths"].map_legacy(folder), {}))


def _path_of(folder: str, name: str) -> Path:
    paths = sys.modules["folder_paths"]
    return Path(paths.models_dir, paths.map_legacy(folder), name)


def _list(original: Any, folder_name: str) -> Any:
    real = original(folder_name)
    return [*real, *(name for name in _offered_in(folder_name) if name not in real)]


def _find(original: Any, folder_name: str, filename: str) -> Any:
    if (
        filename in _offered_in(folder_name)
        and filename not in sys.modules["folder_paths"].get_filename_list_(folder_name)[0]
    ):
        return str(_path_of(folder_name, filename))
    return original(folder_name, filename)


def _read(original: Any, ckpt: Any, *arguments: Any, **named: Any) -> Any:
    for folder, files in offer().get("files", {}).items():
        for name, recipe in files.items():
            if _path_of(folder, name) == Path(ckpt) and not Path(ckpt).exists() and _is_for_comfyui(folder):
                tensors = _upscaler(recipe["scale"]) if folder == "upscale_models" else _tensors(recipe)
                return (tensors, None) if named.get("return_metadata") or any(arguments[2:]) else tensors
    return original(ckpt, *arguments, **named)


def _is_for_comfyui(folder: str) -> bool:
    """Return whether ComfyUI itself reads the file, or a pack reads it in order to hand it to ComfyUI."""
    stack = callers()
    own = [code for code in stack if code.co_filename.startswith(PACKS)]
    return stack[0] not in own or any(_BUILDERS[folder] & set(code.co_names) for code in own)


def _tensors(recipe: Any) -> dict[str, Any]:
    """Return the tensors by which ComfyUI detects the kind of a model. They hold no values, and carry the recipe."""
    torch = sys.modules["torch"]
    tensors = {name: torch.empty(shape, device="meta") for name, shape in recipe["tensors"].items()}
    for tensor in tensors.values():
        tensor.comfy_test_recipe = recipe
    for name in recipe["tokenizers"]:
        content = _sentencepiece() if name.endswith("spiece_model") else _tekken()
        tensors[name] = torch.frombuffer(bytearray(content), dtype=torch.uint8)
    return tensors


@functools.cache
def _sentencepiece() -> bytes:
    """Return a SentencePiece vocabulary with UMT5's special ids, in which most text is spelled byte by byte."""
    model = io.BytesIO()
    import_module("sentencepiece").SentencePieceTrainer.train(
        sentence_iterator=iter(["the quick brown fox jumps over the lazy dog"]),
        model_writer=model,
        vocab_size=300,
        hard_vocab_limit=False,
        byte_fallback=True,
        minloglevel=2,
        **{f"{token}_id": number for number, token in enumerate(("pad", "eos", "unk", "bos"))},
    )
    return model.getvalue()


def _tekken() -> bytes:
    """Return a vocabulary in Mistral's format, with a token for each byte."""
    special = ["<unk>", "<s>", "</s>", *(f"<SPECIAL_{number}>" for number in range(3, 20))]
    return json.dumps(
        {
            "config": {"default_vocab_size": 256 + len(special), "default_num_special_tokens": len(special)},
            "vocab": [{"rank": byte, "token_bytes": base64.b64encode(bytes([byte])).decode()} for byte in range(256)],
            "special_tokens": [{"rank": rank, "token_str": text} for rank, text in enumerate(special)],
        }
    ).encode()


def _upscaler(scale: int) -> Any:
    """Return the weights of a small upscaler. Spandrel reads every size from them, so nothing has to be narrowed."""
    torch = sys.modules["torch"]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return (
            import_module("spandrel.architectures.Compact").Compact(num_feat=8, num_conv=2, upscale=scale).state_dict()
        )
