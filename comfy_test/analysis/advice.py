"""The syntax level's advice on code that runs here but may not elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from comfy_test.analysis.encoding import default_encoding
from comfy_test.analysis.program.calls import calls_of
from comfy_test.analysis.program.devices import moves_to_cuda
from comfy_test.analysis.program.guards import is_dormant
from comfy_test.analysis.program.pack import Program
from comfy_test.analysis.program.pip import pip_calls
from comfy_test.analysis.rule import Hit, Rule, hit

_LAYERS = ("Linear", "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d")
_LAYERS_AND_NORMS = (*_LAYERS, "LayerNorm", "GroupNorm", "Embedding")


def _calls_to(*names: str) -> Callable[[Program], Iterator[Hit]]:
    def find(program: Program) -> Iterator[Hit]:
        for call, name in program.calls():
            if name in names and not is_dormant(call):
                yield hit(call, f"calls `{name}`")

    return find


def _device_hardcoded(program: Program) -> Iterator[Hit]:
    for call, spelling in moves_to_cuda(program):
        yield hit(call, f"calls {spelling} without checking for a GPU")


def _pip_at_run(program: Program) -> Iterator[Hit]:
    for pip in pip_calls(program, program.loaded):
        if pip.installs and calls_of(program).runs_in_a_node(pip.site):
            yield hit(pip.site, "runs pip when a node executes")


ADVICE = (
    Rule(
        "device-hardcoded",
        "warning",
        _device_hardcoded,
        "That raises on CPU and Apple machines.",
        "Move it to `comfy.model_management.get_torch_device()`.",
    ),
    Rule(
        "pip-at-run",
        "warning",
        _pip_at_run,
        "That changes the environment under a running server, and fails offline.",
        "List the package in requirements.txt, and raise an error that names it if it is missing.",
    ),
    Rule(
        "default-encoding",
        "warning",
        default_encoding,
        "On Windows the default is rarely UTF-8, so other characters are garbled or raise.",
        'Pass `encoding="utf-8"`.',
    ),
    Rule(
        "raw-autocast",
        "note",
        _calls_to("torch.autocast", "torch.amp.autocast", "torch.cuda.amp.autocast"),
        "That sets aside the precision that ComfyUI chose for the device.",
        "Build the model from `comfy.ops` layers, which cast their weights as needed.",
    ),
    Rule(
        "raw-torch-layer",
        "note",
        _calls_to(*(f"torch.nn.{layer}" for layer in _LAYERS_AND_NORMS)),
        "ComfyUI can't cast or partly offload the weights of plain torch layers.",
        "Use the layer of the same name from `comfy.ops`, such as `comfy.ops.manual_cast.Linear`.",
    ),
    Rule(
        "raw-torch-load",
        "note",
        _calls_to("torch.load"),
        "A pickled file can run code, and its tensors return to the device they were saved from.",
        "Use `comfy.utils.load_torch_file()`.",
    ),
    Rule(
        "raw-empty-cache",
        "note",
        _calls_to("torch.cuda.empty_cache"),
        "That frees memory on CUDA only.",
        "Use `comfy.model_management.soft_empty_cache()`.",
    ),
)
