"""A device for the lane's real torch. What is moved to it stays on the CPU; `torch.cuda.Block` takes up its memory."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import SimpleNamespace

TOTAL, CONTEXT = 24 * 2**30, 2**28
counts = {"now": 0, "peak": 0}


def count(change):
    counts["now"] += change
    counts["peak"] = max(counts["peak"], counts["now"])
    Path("/tmp/stand-in-next").write_text(str(CONTEXT + counts["now"]))
    Path("/tmp/stand-in-next").replace("/tmp/stand-in-vram")


def give_a_device(torch):
    class Block:
        size = 0

        def __init__(self, size):
            if counts["now"] + size > TOTAL:
                raise torch.OutOfMemoryError(
                    f"CUDA out of memory. Tried to allocate {size / 2**30:.2f} GiB. GPU 0 has a total capacity of "
                    f"24.00 GiB of which {(TOTAL - counts['now']) / 2**30:.2f} GiB is free."
                )
            self.size = size
            count(size)

        def __del__(self):
            count(-self.size)

    card = SimpleNamespace(name="Stand-in GPU", major=8, minor=9, total_memory=TOTAL)
    sizes = ("reserved_bytes.all.current", "active_bytes.all.current")
    vars(torch.cuda).update(
        Block=Block,
        init=lambda: None,
        is_initialized=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        synchronize=lambda *_: None,
        get_device_properties=lambda *_: card,
        memory_stats=lambda *_: dict.fromkeys(sizes, counts["now"]),
        mem_get_info=lambda *_: (TOTAL - counts["now"], TOTAL),
        memory_allocated=lambda *_: counts["now"],
        max_memory_allocated=lambda *_: counts["peak"],
        reset_peak_memory_stats=lambda *_: counts.update(peak=counts["now"]),
    )
    move = torch.Tensor.to

    def to(tensor, *given, **named):
        return move(tensor, *("cpu" if str(each).startswith("cuda") else each for each in given), **named)

    torch.Tensor.to = to


class AfterTorch:
    def find_spec(self, name, path, target=None):
        if name != "torch":
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), give_a_device(module))
        return spec


sys.meta_path.insert(0, AfterTorch())
