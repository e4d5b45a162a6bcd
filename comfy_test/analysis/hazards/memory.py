"""Work that goes around ComfyUI's management of memory, precision and interrupts."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from comfy_test.analysis.program.index import FileIndex, Site, argument, last_name, text_of
from comfy_test.analysis.program.pack import Program
from comfy_test.analysis.rule import Hit, Rule, hit

_INTERRUPT_CHECKS = frozenset({"throw_exception_if_processing_interrupted", "processing_interrupted"})
_DTYPE_CHOOSERS = frozenset(
    {"should_use_fp16", "should_use_bf16", "unet_dtype", "vae_dtype", "text_encoder_dtype", "unet_manual_cast"}
)
_HALVES = ("torch.float16", "torch.bfloat16", "torch.half")
_WEIGHT_LOADERS = frozenset({"from_pretrained", "load_state_dict"})
_MANAGERS = frozenset({"ModelPatcher", "CoreModelPatcher", "load_model_gpu", "load_models_gpu"})


def _called_names(file: FileIndex) -> set[str]:
    return {name.rpartition(".")[2] or last_name(call.node.func) for call, name in file.calls()}


def _is_in_a_loop(site: Site[ast.AST]) -> bool:
    return any(isinstance(parent, ast.For | ast.While) and child in parent.body for parent, child in site.enclosing())


def _uncancellable_loop(program: Program) -> Iterator[Hit]:
    if any(_called_names(file) & _INTERRUPT_CHECKS for file in program.loaded):
        return
    loops = {site.scope for site in [*program.sites(ast.For), *program.sites(ast.While)]}
    for call, name in program.calls():
        if name == "comfy.utils.ProgressBar" and call.scope in loops:
            yield hit(call, "shows progress for a loop, and the pack never checks for an interrupt")


def _hardcoded_precision(program: Program) -> Iterator[Hit]:
    for file in program.loaded:
        if _called_names(file) & _DTYPE_CHOOSERS:
            continue
        for site in file.sites(ast.Attribute):
            parent = file.parents[site.node]
            is_called = isinstance(parent, ast.Call) and parent.func is site.node
            if is_called and site.node.attr in ("half", "bfloat16"):
                yield hit(site, f"calls `.{site.node.attr}()`")
            # In a comparison, a table or a conditional expression, it is one choice among several.
            elif isinstance(parent, ast.Call | ast.keyword | ast.Assign) and file.dotted(site.node) in _HALVES:
                yield hit(site, f"fixes the precision to `{file.dotted(site.node)}`")


def _cache_clear_in_loop(program: Program) -> Iterator[Hit]:
    for call, name in program.calls():
        if (name == "gc.collect" or name.endswith("empty_cache")) and _is_in_a_loop(call):
            yield hit(call, f"calls `{name}` in a loop")


def _unmanaged_model(program: Program) -> Iterator[Hit]:
    for file in program.loaded:
        if _called_names(file) & _MANAGERS:
            continue
        loading = {
            call.scope
            for call, name in file.calls()
            if last_name(call.node.func) in _WEIGHT_LOADERS or name in ("torch.load", "torch.jit.load")
        }
        for call, _ in file.calls():
            if call.scope in loading and _moves_to_a_device(call.node):
                loading.remove(call.scope)
                yield hit(call, "moves to a device in code that loads weights itself")


def _moves_to_a_device(call: ast.Call) -> bool:
    target = argument(call, 0, "device")
    device = last_name(target.func if isinstance(target, ast.Call) else target) or text_of(target) or ""
    method = last_name(call.func)
    return method == "cuda" or (method == "to" and ("device" in device.lower() or device.startswith("cuda")))


RULES = (
    Rule(
        "uncancellable-loop",
        "note",
        _uncancellable_loop,
        "Cancel takes effect only when the bar is next updated.",
        "Call `comfy.model_management.throw_exception_if_processing_interrupted()` between slow steps.",
    ),
    Rule(
        "hardcoded-precision",
        "note",
        _hardcoded_precision,
        "Some devices lack that type, or are slow with it.",
        "Ask `comfy.model_management`: `unet_dtype()`, `should_use_fp16()` or `should_use_bf16()`.",
    ),
    Rule(
        "cache-clear-in-loop",
        "note",
        _cache_clear_in_loop,
        "Each call stalls the loop.",
        "Call it once, after the loop.",
    ),
    Rule(
        "unmanaged-model",
        "note",
        _unmanaged_model,
        "ComfyUI can't unload such a model when it needs the memory.",
        "Wrap the model in `comfy.model_patcher.ModelPatcher` and load it with `load_model_gpu()`.",
    ),
)
