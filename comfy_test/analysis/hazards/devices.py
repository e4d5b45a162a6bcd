"""Rules for code that assumes that the machine has a CUDA device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from comfy_test.analysis.program.devices import has_device_check, is_protected, moves_to_cuda, names_cuda
from comfy_test.analysis.program.index import CodeSite, FileIndex, argument, last_name, text_of
from comfy_test.analysis.program.pack import Program
from comfy_test.analysis.rule import Hit, Rule, hit

_WORK_WITHOUT_A_GPU = frozenset(
    {"is_available", "device_count", "is_initialized", "is_built", "empty_cache", "manual_seed", "manual_seed_all"}
)


def _calls_that_need_a_gpu(program: Program) -> Iterator[tuple[CodeSite[ast.Call], str]]:
    for call, name in program.calls():
        function = name.removeprefix("torch.cuda.")
        needs_one = function != name and function not in _WORK_WITHOUT_A_GPU and not function.startswith("amp.")
        if needs_one and not is_protected(program, call):
            yield call, name


def _cpu_into_cuda(program: Program) -> Iterator[Hit]:
    for call, name in _calls_that_need_a_gpu(program):
        device = argument(call.node, 0, "device")
        values = call.file.assigned(device) if isinstance(device, ast.Name) else [device]
        if any(_may_be_cpu(call.file, value) for value in values):
            yield hit(call, f"passes `{name}` a device that may be the CPU")


def _may_be_cpu(file: FileIndex, value: ast.expr | None) -> bool:
    pending = [value]
    for node in pending:
        if isinstance(node, ast.IfExp):
            pending += [node.body, node.orelse]
        elif isinstance(node, ast.Call) and file.dotted(node.func) == "torch.device":
            pending.append(argument(node, 0, "type"))
        elif text_of(node) == "cpu" or (isinstance(node, ast.Call) and last_name(node.func) == "get_torch_device"):
            return True
    return False


def _cuda_literal(program: Program) -> Iterator[Hit]:
    moves = {call.node for call, _ in moves_to_cuda(program)}  # `device-hardcoded` reports these.
    for site in _devices_set_to_cuda(program):
        if not (site.node in moves or has_device_check(site.file, site.scope) or is_protected(program, site)):
            yield hit(site, "sets the device to CUDA, with no fallback")


def _devices_set_to_cuda(program: Program) -> Iterator[CodeSite[ast.AST]]:
    for call, _ in program.calls():
        if names_cuda(call.file, argument(call.node, None, "device") or argument(call.node, None, "map_location")):
            yield call
    for site in program.sites(ast.Assign):
        value, target = site.node.value, last_name(site.node.targets[0]).lower()
        if names_cuda(site.file, value) and (isinstance(value, ast.Call) or target.endswith("device")):
            yield site


RULES = (
    Rule(
        "cpu-into-cuda",
        "warning",
        _cpu_into_cuda,
        "`torch.cuda` functions raise an error for any device that is not a CUDA device.",
        'Call the function only `if device.type == "cuda"`.',
    ),
    Rule(
        "cuda-literal",
        "warning",
        _cuda_literal,
        "This raises an error on machines without CUDA, such as Macs.",
        "Use `comfy.model_management.get_torch_device()`.",
    ),
)
