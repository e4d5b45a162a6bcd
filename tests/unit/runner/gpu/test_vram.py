from types import SimpleNamespace

import pytest

from comfy_test.host.output.derived import _row
from comfy_test.host.output.usage import resources_of
from comfy_test.model import event as ev
from comfy_test.runner.diagnosis.vram import is_out_of_vram, judge_held, sizes_of
from comfy_test.runner.gpu.kernel import check
from comfy_test.runner.observations import Raised

GIB = 2**30


def torch_that(cuda, error=None):
    def init():
        raise RuntimeError(error)

    return SimpleNamespace(__version__="2.10.0", version=SimpleNamespace(cuda=cuda), cuda=SimpleNamespace(init=init))


@pytest.mark.parametrize(
    ("torch", "words"),
    [
        (torch_that(None), "built for the CPU, not for CUDA 12.8"),
        (torch_that("13.0"), "built for CUDA 13.0, not for CUDA 12.8"),
        (torch_that("12.8", "The NVIDIA driver on your system is too old (found version 11040)."), "Update the NVIDIA"),
        (torch_that("12.8", "CUDA error: no kernel image is available\nMore"), "no kernels for the card"),
        (torch_that("12.8", "Something new"), "Something new. Run `comfy-test doctor`"),
    ],
)
def test_the_kernel_check_gives_a_cause_and_a_fix(torch, words):
    assert words in check(torch, "12.8")["fault"]


@pytest.mark.parametrize(
    ("message", "sizes"),
    [
        (
            "CUDA out of memory. Tried to allocate 20.00 GiB. GPU 0 has 8 GiB of which 1.5 GiB is free.",
            "it asked for 20.00 GiB; 1.5 GiB were free; ",
        ),
        (
            "Allocation on device 0\nRequested    : 2.50 GiB\nFree (according to CUDA): 0 bytes",
            "it asked for 2.50 GiB; 0 bytes were free; ",
        ),
        ("Allocation on device ", ""),
    ],
)
def test_running_out_of_vram_has_sizes_under_either_allocator(message, sizes):
    raised = Raised(type="OutOfMemoryError", message=message)
    assert is_out_of_vram(raised)
    ours = "torch held up to 5.00 GiB; other programs held 2.00 GiB; the GPU has 8.00 GiB"
    assert sizes_of(raised, 8 * GIB, 5 * GIB, 2 * GIB) == sizes + ours


def test_running_out_of_ram_is_something_else():
    assert not is_out_of_vram(Raised(type="RuntimeError", message="DefaultCPUAllocator: can't allocate memory"))


@pytest.mark.parametrize(
    ("before", "after", "nodes", "count"),
    [(0, GIB, ["A"], 1), (GIB, GIB, ["A"], 0), (0, 2**25, ["A"], 0), (0, GIB, [], 0)],
)
def test_held_vram_is_told_once_and_only_if_the_pack_ran(before, after, nodes, count):
    assert len(list(judge_held(before, after, "a.json", nodes))) == count


def test_a_nodes_highest_turn_counts_and_a_cpu_run_has_no_vram_keys():
    sample = ev.Sampled(at=0, ram_gb=1, cpu_cores=1, total_ram_gb=8)
    start = ev.NodeStarted(node_id="1", node="A", at=0)
    turns = [ev.NodeEnded(node_id="1", at=1, torch_vram_gb=size) for size in (3, 2)]
    on_cpu = resources_of([sample, start, ev.NodeEnded(node_id="1", at=1)])
    assert set(on_cpu.model_dump()) == {"ram", "cpu", "total_ram_gb", "samples"}
    with_no_nvml = resources_of([sample, start, *turns])
    assert (with_no_nvml.vram, with_no_nvml.torch_vram_peak, len(with_no_nvml.node_vram)) == (None, 3, 1)


def test_a_nodes_name_is_no_formula():
    assert _row("1", '=HYPERLINK("x",1)', 0.5, None) == '1,"\'=HYPERLINK(""x"",1)",0.5,'
