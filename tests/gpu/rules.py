"""What a CUDA device does with small pieces of code. The same table runs on a real GPU and on the simulated one.

An outcome is the device and the dtype of a tensor, the repr of another value, or the built-in class of an exception.
"""

import copy
import io
import threading

import numpy as np
import torch
from torch.nn import functional as F

GPU, CPU, GPU16, GPU_BF16 = "cuda float32", "cpu float32", "cuda float16", "cuda bfloat16"
REFUSED, WRONG_TYPE = "RuntimeError", "TypeError"

RULES = {
    # Moving and asking.
    "c.cuda()": GPU,
    "c.to(0)": GPU,
    "c.to(torch.device(0), torch.float16)": GPU16,
    "c.to(h)": GPU16,
    "g.to(torch.float16, False, True)": GPU16,
    "g.to('cuda', torch.float32, False, True) is g": "False",
    "g.to(g, False, True) is g": "False",
    "c.type_as(h)": GPU16,
    "c.type(h.type())": GPU16,
    "g.type()": "'torch.cuda.FloatTensor'",
    "g.type(torch.FloatTensor)": CPU,
    "g.half()": GPU16,
    "g.cpu()": CPU,
    "g.to('cuda') is g": "True",
    "c.cuda(); c": CPU,
    "(g.is_cuda, g.is_cpu, g.get_device(), str(g.device))": "(True, False, 0, 'cuda:0')",
    "g[0].view(2, 2).T": GPU,
    "torch.nn.Parameter(g).data": GPU,
    "copy.deepcopy(g)": GPU,
    "g.sum().item()": "16.0",
    "torch.load(saved(c), map_location='cuda')": GPU,
    "torch.load(saved(g))": GPU,
    "torch.load(saved(g), map_location='cpu')": CPU,
    "in_a_thread(lambda: g + 1)": GPU,
    # Making tensors.
    "torch.zeros(2, device='cuda')": GPU,
    "torch.zeros(g.shape)": CPU,
    "torch.zeros_like(g)": GPU,
    "torch.zeros_like(g, device='cpu')": CPU,
    "g.new_ones(2)": GPU,
    "g.new_tensor([1.0])": GPU,
    "torch.as_tensor(g)": GPU,
    "torch.as_tensor(g, device='cpu')": CPU,
    "torch.as_tensor(c, device='cuda'); c": CPU,
    "torch.as_tensor(np.ones(2, 'float32'), device='cuda')": GPU,
    "torch.tensor([g0, g0])": CPU,
    "torch.full((2,), g0)": CPU,
    "under(torch.device('cuda'), lambda: torch.ones(2))": GPU,
    # Arithmetic.
    "g + g": GPU,
    "g + c": REFUSED,
    "c * g": REFUSED,
    "g > c": REFUSED,
    "g * c0": GPU,
    "c0 - g": GPU,
    "g0 + c0": GPU,
    "g * torch.ones(1)": REFUSED,
    "c * g0": REFUSED,
    "c0.add_(g0)": REFUSED,
    "torch.where(g > 0, g, c0)": GPU,
    "torch.where(c > 0, g, g)": REFUSED,
    "torch.lerp(g, c, 0.5)": REFUSED,
    "g.masked_fill(c > 0, 0)": REFUSED,
    "torch.max(c0, g)": GPU,
    "torch.max(c, g0)": REFUSED,
    "torch.meshgrid(g[0], i, indexing='ij')[0]": REFUSED,
    "torch.histogram(g).hist": REFUSED,
    "g @ c": REFUSED,
    "torch.cat([g, c])": REFUSED,
    "torch.stack([g0, c0])": REFUSED,
    "torch.equal(g, c)": REFUSED,
    "F.conv2d(g[None, None], c[None, None])": REFUSED,
    "F.grid_sample(g[None, None], torch.zeros(1, 2, 2, 2), align_corners=False)": REFUSED,
    "torch.nn.Linear(4, 4).cuda()(g)": GPU,
    "torch.nn.Linear(4, 4).cuda()(c)": REFUSED,
    "torch.nn.Linear(4, 4).cuda().cpu()(c)": CPU,
    # Tensors that only give a size or a number.
    "g.expand_as(c)": GPU,
    "c.view_as(g)": CPU,
    "g.view(torch.tensor([16]), -1)": GPU,
    "c.roll(g0.long(), 0)": CPU,
    "g.tensor_split(i)[0]": GPU,
    # Indexing and copying.
    "g[i]": GPU,
    "g[c > 0]": GPU,
    "c[i.cuda()]": REFUSED,
    "c[g > 0]": REFUSED,
    "c[g0.long()]": CPU,
    "g.index_select(0, i)": REFUSED,
    "F.embedding(i, g)": REFUSED,
    "g.copy_(c)": GPU,
    "c.copy_(g)": CPU,
    "g[:2] = c[:2]; g": GPU,
    "c[:2] = g[:2]; c": CPU,
    "g[g > 0] = c0; g": GPU,
    "g[i] = c[:2]; g": REFUSED,
    "c.index_put((i.cuda(),), c[:2])": CPU,
    "g.slice_scatter(c)": GPU,
    # NumPy.
    "g.numpy()": WRONG_TYPE,
    "np.asarray(g)": WRONG_TYPE,
    "g.numpy(force=True).shape": "(4, 4)",
    "h.cpu().numpy().shape": "(4, 4)",
    "b.cpu().numpy()": WRONG_TYPE,
    # Generators.
    "torch.randn(2, device='cuda', generator=torch.Generator('cuda').manual_seed(1))": GPU,
    "torch.randn(2, device='cuda', generator=torch.Generator())": REFUSED,
    "torch.randn(2, device='cuda', generator=torch.manual_seed(1))": REFUSED,
    "torch.randn(2, generator=torch.Generator('cuda'))": REFUSED,
    "g.normal_(generator=torch.Generator())": REFUSED,
    "isinstance(torch.default_generator, torch.Generator)": "True",
    # Dtypes.
    "h + g": GPU,
    "h @ h": GPU16,
    "h @ g": REFUSED,
    "F.linear(b, h)": REFUSED,
    "F.conv2d(h[None, None], g[None, None])": REFUSED,
    "F.scaled_dot_product_attention(h[None], g[None], h[None])": REFUSED,
    "F.scaled_dot_product_attention(b[None], b[None], b[None])": GPU_BF16,
    "F.layer_norm(h, (4,), g[0], g[0])": REFUSED,
    "h[i.cuda()] = g[:2]; h": REFUSED,
    "h[:2] = g[:2]; h": GPU16,
    "F.avg_pool3d(h.view(1, 1, 2, 2, 4), 2)": GPU16,
    "torch.quantile(h, 0.5)": REFUSED,
    "torch.linalg.inv(torch.eye(2, device='cuda').half())": REFUSED,
    "torch.linalg.eigvalsh(h)": REFUSED,
    "torch.cdist(h, h)": REFUSED,
    "h.scatter_add(0, i.cuda()[None], g)": REFUSED,
    "h.index_put((h[0] > 0,), g[0], accumulate=True)": REFUSED,
    "torch.fft.fftn(h[:3], dim=-1).shape": "torch.Size([3, 4])",
    "torch.fft.fftn(h[:3])": REFUSED,
    "torch.fft.fft(b)": REFUSED,
    # Autocast.
    "under(torch.autocast('cuda'), lambda: F.interpolate(h[None], 8))": GPU,
    "under(torch.autocast('cuda'), lambda: torch.tensordot(h, g))": GPU,
    "under(torch.autocast('cuda'), lambda: h.index_put((i.cuda(),), g[:2]))": GPU,
    "under(torch.autocast('cuda'), lambda: torch.lerp(h, g, 0.5))": REFUSED,
    "under(torch.autocast('cuda'), lambda: torch.quantile(h, 0.5))": REFUSED,
    "under(torch.autocast('cuda'), lambda: h @ g)": GPU16,
    "under(torch.autocast('cuda', torch.bfloat16), lambda: F.linear(g, g))": GPU_BF16,
    "under(torch.autocast('cuda'), lambda: F.layer_norm(h, (4,), g[0], g[0]))": GPU,
    "under(torch.autocast('cuda'), lambda: c @ c)": CPU,
    "under(torch.autocast('cuda'), lambda: g @ c)": REFUSED,
    # Gradients.
    "g.requires_grad_().sum().backward(); g.grad": GPU,
    "torch.autograd.grad(c.requires_grad_().cuda().sum(), c)[0]": CPU,
}
"""`g`, `h` and `b` are float32, float16 and bfloat16 matrices on the GPU, and `c` is a float32 matrix on the CPU. `g0`
and `c0` have no dimensions, and `i` holds indices on the CPU."""

BEYOND_THE_SIMULATION = {
    "torch.cuda.Stream()": "CUDA streams",
    "torch.cuda.current_stream()": "CUDA streams",
    "torch.cuda.Event()": "CUDA events",
    "c.to('cuda:1')": "a second GPU",
    "torch.compile(lambda x: x + 1)(g)": "torch.compile",
    "torch.compile(torch.nn.ReLU())(g)": "torch.compile",
    "torch.jit.CompilationUnit('def twice(x):\\n  return x * 2\\n').twice(g)": "TorchScript",
    "torch.cuda.init()": "the CUDA driver",
}
"""Code that the simulation refuses, with the reason that it gives."""


def saved(tensor):
    file = io.BytesIO()
    torch.save(tensor, file)
    file.seek(0)
    return file


def under(context, function):
    with context:
        return function()


def in_a_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def outcome_of(code):
    c, c0 = torch.ones(4, 4), torch.tensor(1.0)
    g = c.cuda()
    tensors = {"c": c, "c0": c0, "g": g, "g0": c0.cuda(), "h": g.half(), "b": g.bfloat16(), "i": torch.tensor([0, 1])}
    names = {**globals(), "copy": copy, "np": np, "F": F, **tensors}
    statements, _, expression = code.rpartition("; ")
    try:
        exec(statements, names)
        value = eval(expression, names)
    except (RuntimeError, TypeError) as error:
        if type(error).__name__ == "NotSimulatedError":
            return str(error)
        return REFUSED if isinstance(error, RuntimeError) else WRONG_TYPE
    is_tensor = isinstance(value, torch.Tensor)
    return f"{value.device.type} {str(value.dtype).removeprefix('torch.')}" if is_tensor else repr(value)


def disagreements(table):
    """Return each case of a table that has another outcome here, with that outcome."""
    return {code: found for code, expected in table.items() if (found := outcome_of(code)) != expected}
