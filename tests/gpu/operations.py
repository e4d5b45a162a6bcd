"""Compares the simulated GPU with a real one on the sample inputs that torch keeps for its own operations.

`python tests/gpu/operations.py FOLDER` writes `real.json` and `simulated.json` there, unless they exist, and prints
where they differ. It needs torch and expecttest. Each sample is run with its tensors on several devices and dtypes.
"""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PLUGINS = Path(__file__).parents[2] / "comfy_test/runner/plugins"
SAMPLES = 12
FAULT, CRASH, NOT_SIMULATED = "fault", "crash", "not simulated"
LEFT_OUT = (
    "jiterator",
    "sparse",
    "masked.",
    "_unsafe",
    "_native",
    "_batch",
    "_segment",
    "_softmax",
    "torch.ops.",
    "to_sparse",
)
"""The prefixes of operations that are private, sparse or compiled at run time."""


def variants(count):
    """Yield a name and the device and dtype of each of `count` tensors. A name that has `autocast` runs under it."""
    yield "float32", [("cuda", "float32")] * count
    for dtype in ("float16", "bfloat16"):
        yield dtype, [("cuda", dtype)] * count
    for dtype in ("float32", "float16"):
        yield f"autocast {dtype}", [("cuda", dtype)] * count
    for index in range(min(count, 3) if count > 1 else 0):
        for name, one, others in (
            ("on the cpu", ("cpu", "float32"), ("cuda", "float32")),
            ("alone on the gpu", ("cuda", "float32"), ("cpu", "float32")),
            ("in float16", ("cuda", "float16"), ("cuda", "float32")),
            ("alone in float32", ("cuda", "float32"), ("cuda", "float16")),
            ("in float16 under autocast", ("cuda", "float16"), ("cuda", "float32")),
        ):
            if count > 2 or "alone" not in name:
                yield f"tensor {index} {name}", [one if each == index else others for each in range(count)]


def outcome_of(torch, operation, sample, name, places):
    """Return the devices and dtypes of an operation's results, or what it raised."""
    tree, remaining = torch.utils._pytree, iter(places)

    def placed(tensor):
        device, dtype = next(remaining)
        return tensor.to(device, getattr(torch, dtype) if tensor.dtype == torch.float32 else None, copy=True)

    try:
        args, kwargs = tree.tree_map_only(torch.Tensor, placed, sample)
        with torch.autocast("cuda") if "autocast" in name else contextlib.nullcontext():
            result = operation(*args, **kwargs)
    except Exception as error:  # noqa: BLE001
        return f"{NOT_SIMULATED if type(error).__name__ == 'NotSimulatedError' else FAULT}: {error!r:.160}"
    tensors = [leaf for leaf in tree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]
    return ", ".join(sorted({f"{tensor.device.type} {tensor.dtype}" for tensor in tensors}))


def work(kind, shard, shards, done):
    """Print the name and then the outcome of each case of a shard, leaving out the first `done` cases."""
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    cases = []
    for operation in [each for each in op_db if not each.name.startswith(LEFT_OUT)][shard::shards]:
        dtype = torch.float32 if torch.float32 in operation.dtypes else torch.int64
        samples = list(itertools.islice(operation.sample_inputs("cpu", dtype), 60)) if dtype in operation.dtypes else []
        for number, each in list(enumerate(samples))[:: len(samples) // SAMPLES + 1]:
            sample = ((each.input, *each.args), each.kwargs)
            tensors = [leaf for leaf in torch.utils._pytree.tree_leaves(sample) if isinstance(leaf, torch.Tensor)]
            if tensors and all(tensor.numel() for tensor in tensors):
                label = f"{operation.full_name} | {number} {[list(tensor.shape) for tensor in tensors]}"
                cases += [(label, operation, sample, *variant) for variant in variants(len(tensors))]
    if kind == "simulated":
        sys.path.insert(0, str(PLUGINS))
        from simulated_gpu import cuda_api, marks

        cuda_api.switch_on()
    for label, operation, sample, name, places in cases[done:]:
        print(f"\ncase\t{label} | {name}", flush=True)
        outcome = outcome_of(torch, operation, sample, name, places)
        torch.cuda.synchronize()  # This raises if a kernel read a CPU tensor, after which the process has no GPU.
        if kind == "simulated":
            marks.state.limit = None
        print(f"\noutcome\t{outcome}", flush=True)


def outcomes(kind):
    """Return the outcome of every case. A worker that crashes is started again after the case that it was on."""
    shards = os.cpu_count()

    def of_shard(shard):
        found = {}
        while True:
            command, before = [sys.executable, __file__, kind, str(shard), str(shards), str(len(found))], len(found)
            hidden = {"CUDA_VISIBLE_DEVICES": ""} if kind == "simulated" else {}
            worker = subprocess.run(command, env=os.environ | hidden, capture_output=True, text=True)
            for word, _, text in (line.partition("\t") for line in worker.stdout.splitlines()):
                if word == "case":
                    found[case := text] = CRASH
                elif word == "outcome":
                    found[case] = text
            if worker.returncode == 0:
                return found
            assert len(found) > before, worker.stderr

    with ThreadPoolExecutor(shards) as pool:
        return {case: outcome for found in pool.map(of_shard, range(shards)) for case, outcome in found.items()}


def relation(real, simulated):
    """Name how the simulated outcome of a case stands to the real one."""
    if simulated.startswith(NOT_SIMULATED):
        return NOT_SIMULATED
    real_fails, simulated_fails = (outcome.startswith((FAULT, CRASH)) for outcome in (real, simulated))
    if real_fails != simulated_fails:
        return "missed fault" if real_fails else "false fault"
    return "agrees" if real_fails or real == simulated else "other device or dtype"


def compare(folder):
    """Print the operations of each kind of difference, and the count of cases."""
    files = {kind: folder / f"{kind}.json" for kind in ("real", "simulated")}
    for kind, file in files.items():
        if not file.exists():
            file.write_text(json.dumps(outcomes(kind), indent=0))
    real, simulated = (json.loads(file.read_text()) for file in files.values())
    found = defaultdict(Counter)
    for case in sorted(real.keys() & simulated.keys()):
        found[relation(real[case], simulated[case])][case.partition(" | ")[0]] += 1
    for name, counts in found.items():
        print(f"{name}: {counts.total()} cases of {len(counts)} operations", *() if name == "agrees" else counts)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        compare(Path(sys.argv[1]))
    else:
        work(sys.argv[1], *map(int, sys.argv[2:]))
