"""The syntax level's warnings about code that runs in this lane but may fail on another machine."""

from __future__ import annotations

from collections.abc import Iterator

from comfy_test.analysis.encoding import default_encoding
from comfy_test.analysis.program.calls import calls_of
from comfy_test.analysis.program.devices import moves_to_cuda
from comfy_test.analysis.program.pack import Program
from comfy_test.analysis.program.pip import pip_calls
from comfy_test.analysis.program.reach import reached_scopes
from comfy_test.analysis.rule import Hit, Rule, hit


def _device_hardcoded(program: Program) -> Iterator[Hit]:
    moves = list(moves_to_cuda(program))
    reached = reached_scopes(program) if moves else set()
    for call, spelling in moves:
        where = "" if call.scope in reached else ", in code that no node seems to reach"
        yield hit(call, f"calls {spelling} without checking for a GPU{where}", sure=not where)


def _pip_at_run(program: Program) -> Iterator[Hit]:
    for pip in pip_calls(program, program.loaded):
        if pip.installs and calls_of(program).runs_in_a_node(pip.site):
            yield hit(pip.site, "runs pip when a node executes")


ADVICE = (
    Rule(
        "device-hardcoded",
        "warning",
        _device_hardcoded,
        "The call raises an error on machines without CUDA, such as Macs.",
        "Move the tensor or model to `comfy.model_management.get_torch_device()`.",
    ),
    Rule(
        "pip-at-run",
        "warning",
        _pip_at_run,
        "This changes packages while the server is running, and it fails offline.",
        "List the package in requirements.txt, and raise an error that names it if it is missing.",
    ),
    Rule(
        "default-encoding",
        "warning",
        default_encoding,
        "On Windows the default is rarely UTF-8, so non-ASCII characters are garbled or cause an error.",
        'Pass `encoding="utf-8"`.',
    ),
)
