"""What the GPU check races, beyond the experiments."""

from ...schema.comparison import Comparison, Snippet
from ...schema.request import Candidate, ModelFile

_ON_A_SIDE_STREAM = """
with module.stream(side):
    out = a @ a
out
"""
_MODEL = """
import torch

n = 2**22


class Model(torch.nn.Module):
    def forward(self, x, y):
        return (x + y).relu()


def get_inputs():
    return [torch.rand(n), torch.rand(n)]
"""
CANDIDATE = """
import torch
import triton
import triton.language as tl


@triton.jit
def add_relu(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n)
    tl.store(out + at, tl.maximum(total, 0), mask=at < n)


class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        out = torch.empty_like(x)
        add_relu[(triton.cdiv(x.numel(), 1024),)](x, y, out, x.numel(), 1024)
        return out
"""


def side_stream(size: int) -> Comparison:
    """The second variant returns while its product runs on a stream that nothing waits for."""
    setup = "module = torch.get_device_module(device)\nside = module.Stream()"
    variants = [
        Snippet(name="plain", framework="torch", code="a @ a"),
        Snippet(name="side stream", framework="torch", setup=setup, code=_ON_A_SIDE_STREAM),
    ]
    return Comparison(title="A side stream", inputs=f"a = rng.normal(size=({size}, {size}))", variants=variants)


def with_triton_candidates() -> ModelFile:
    sources = {"fused": CANDIDATE, "without relu": CANDIDATE.replace("tl.maximum(total, 0)", "total")}
    candidates = [Candidate(name=name, source=source) for name, source in sources.items()]
    return ModelFile(name="Triton candidates", source=_MODEL, candidates=candidates)
