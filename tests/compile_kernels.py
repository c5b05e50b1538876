"""Compiles the kernels for sm_80 and sm_90 with no GPU, and checks their arithmetic."""

import functools
import re
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from nonmax import Adaptive, Cluster, Greedy, Matrix
from nonmax.gpu.index import FEW, Call
from nonmax.gpu.solve import solve

INEXACT = re.compile(r"fma\.rn\.f32|div\.(?:full|approx)|(?:add|sub|mul|div|min|max)[.a-z]*\.ftz")
CALLS = [
    (Greedy(), 100, torch.float32),
    (Adaptive(overlap="diou"), FEW + 1, torch.float32),
    (Matrix("linear", overlap="ios"), 100, torch.float64),
    (Matrix(), 100, torch.float32),
    (Cluster(sigma=0.2, distance=True, weighted=True), 100, torch.float32),
]
compiled, launch = [], JITFunction.run


def only_compile(self, *args, warmup, **keywords):
    compiled.append(launch(self, *args, warmup=True, **keywords))


JITFunction.run = only_compile
torch.Tensor.new_empty = torch.Tensor.new_zeros  # nothing runs to fill them, and some are indices
for capability in (80, 90):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=functools.partial(int, capability),
            get_current_stream=int,
            get_current_target=functools.partial(GPUTarget, "cuda", capability, 32),
        )
    )
    for method, count, dtype in CALLS:
        boxes, scores = torch.ones(count, 4, dtype=dtype), torch.ones(count, dtype=dtype)
        labels = None if count < FEW else scores.long()
        solve(Call(boxes, scores, labels, None, scores.double(), "xyxy", 0.0, False), method, 1)
    for kernel in compiled:
        assert kernel.asm["cubin"] and f".target sm_{capability}" in kernel.asm["ptx"]
        assert not INEXACT.findall(kernel.asm["ptx"]), kernel.name
    compiled.clear()
