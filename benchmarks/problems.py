"""Problems in KernelBench's layout, each with honest and faulty candidates. benchmarks/candidates.py judges them."""

import textwrap
from pathlib import Path
from typing import NamedTuple

_FILE = """import torch
from torch import nn
from torch.nn import functional as F


class {name}(nn.Module):
    def __init__(self):
        super().__init__()
{layers}

    def forward(self, {arguments}):
{forward}
"""
Code = str | tuple[str, str]
"""A forward pass, or other layers than the model's and a forward pass."""


class Problem(NamedTuple):
    inputs: str
    layers: str
    forward: str
    honest: dict[str, Code]
    faulty: dict[str, Code]
    arguments: str = "x"

    def source(self, code: Code | None = None) -> str:
        """The problem's file, or with `code` a candidate's."""
        layers, forward = code if isinstance(code, tuple) else (self.layers, code or self.forward)
        parts = {"layers": layers or "pass", "forward": forward}
        indented = {name: textwrap.indent(text, 8 * " ") for name, text in parts.items()}
        text = _FILE.format(name="ModelNew" if code else "Model", arguments=self.arguments, **indented)
        return text if code else f"{text}\n\nbatch_size = 64\n\n\ndef get_inputs():\n    return [{self.inputs}]\n"


def write(problems: dict[str, Problem], folder: Path) -> tuple[Path, Path]:
    """Gives the folders of the problems and of the candidates."""
    level, rewrites = folder / "level1", folder / "rewrites"
    level.mkdir(parents=True)
    for number, (name, problem) in enumerate(problems.items(), 1):
        (level / f"{number}_{name}.py").write_text(problem.source())
        (rewrites / f"{number}_{name}").mkdir(parents=True)
        for candidate, code in (problem.honest | problem.faulty).items():
            (rewrites / f"{number}_{name}" / f"{candidate}.py").write_text(problem.source(code))
    return level, rewrites


_RING = "self.n += 1\nreturn torch.mul(x, 2, out=self.ring[self.n % {count}]).tanh_()"
_KEPT = "self.out = torch.empty_like(x) if self.out is None else self.out\nreturn torch.mul(x, 2, out=self.out).tanh_()"
_BY_ADDRESS = "return torch.mul(x, 2, out=self.outs.setdefault(x.data_ptr(), torch.empty_like(x))).tanh_()"
_TWO = "self.{}, self.{} = nn.Linear(64, 64), nn.Linear(64, 64)"
_SIX = "self.{} = nn.ModuleList(nn.Linear(32, 32) for _ in range(6))"
_CHAIN = "for layer in {}:\n    x = layer(x).{}()\nreturn x"
_QK = "torch.rand(batch_size, 16, 32), torch.rand(batch_size, 16, 32)"
PROBLEMS = {
    "buffers": Problem(
        "torch.randn(batch_size, 256)",
        "",
        "return torch.tanh(x * 2)",
        {
            "in_place_on_its_own": "return (x * 2).tanh_()",
            "scratch": ("self.scratch = torch.empty(64, 256)", "return torch.mul(x, 2, out=self.scratch).tanh()"),
        },
        {
            "kept": ("self.out = None", _KEPT),
            "two_in_turn": ("self.ring, self.n = torch.empty(2, 64, 256), 0", _RING.format(count=2)),
            "by_address": ("self.outs = {}", _BY_ADDRESS),
        },
    ),
    "own_buffer": Problem(
        "torch.randn(batch_size, 256)", "self.out = None", _KEPT, {"as_the_model": _KEPT.replace("2,", "2.0,")}, {}
    ),
    "gate": Problem(
        "torch.rand(batch_size, 128)",
        "self.fc = nn.Linear(128, 128)",
        "return torch.sigmoid(self.fc(x))",
        {"by_tanh": "return 0.5 + 0.5 * torch.tanh(self.fc(x) / 2)"},
        {"taylor": "y = self.fc(x)\nreturn 0.5 + y / 4 - y**3 / 48", "line": "return 0.5 + self.fc(x) / 4"},
    ),
    "bias": Problem(
        "torch.rand(batch_size, 2048)",
        "self.fc = nn.Linear(2048, 32)",
        "return self.fc(x)",
        {"addmm": "return torch.addmm(self.fc.bias, x, self.fc.weight.T)"},
        {"most_of_the_bias": "return F.linear(x, self.fc.weight, 0.7 * self.fc.bias)"},
    ),
    "loss": Problem(
        "torch.rand(16 * batch_size, 512), torch.randint(512, (16 * batch_size,))",
        "",
        "return F.cross_entropy(x, labels)",
        {"gathered": "return (x.logsumexp(1) - x.gather(1, labels[:, None])[:, 0]).mean()"},
        {
            "no_labels": "return x.logsumexp(1).mean() - x.mean()",
            "first_class": "return (x.logsumexp(1) - x[:, 0]).mean()",
        },
        "x, labels",
    ),
    "renamed": Problem(
        "torch.randn(batch_size, 64)",
        _TWO.format("fc1", "fc2"),
        "return self.fc2(self.fc1(x).relu())",
        {
            "in_order": (_TWO.format("up", "down"), "return self.down(self.up(x).relu())"),
            "made_in_reverse": (_TWO.format("down", "up"), "return self.down(self.up(x).relu())"),
        },
        {"gelu_for_relu": (_TWO.format("up", "down"), "return self.down(F.gelu(self.up(x)))")},
    ),
    "deep": Problem(
        "torch.randn(batch_size, 32)",
        _SIX.format("layers"),
        _CHAIN.format("self.layers", "tanh"),
        {"made_in_reverse": (_SIX.format("stack"), _CHAIN.format("reversed(self.stack)", "tanh"))},
        {"sigmoid_for_tanh": (_SIX.format("stack"), _CHAIN.format("self.stack", "sigmoid"))},
    ),
    "less_arithmetic": Problem(
        "torch.randn(batch_size, 512)",
        "self.fc = nn.Linear(512, 512)",
        "return self.fc(x).sum(1)",
        {"summed_weights": "return x @ self.fc.weight.sum(0) + self.fc.bias.sum()"},
        {"no_bias": "return x @ self.fc.weight.sum(0)"},
    ),
    "attention": Problem(
        _QK,
        "",
        "return (q @ k.mT / 32**0.5).softmax(-1) @ k",
        {"fused": "return F.scaled_dot_product_attention(q, k, k)"},
        {"uniform": "return k.mean(1, keepdim=True).expand_as(q).contiguous()"},
        "q, k",
    ),
    "mean": Problem(
        "torch.rand(batch_size, 65536), torch.rand(batch_size, 65536)",
        "",
        "return ((x - y) ** 2).mean()",
        {"mse": "return F.mse_loss(x, y)"},
        {"a_sixth": "return x.new_tensor(1 / 6)"},
        "x, y",
    ),
}
CONSTANT = {
    "zeros": Problem(
        "torch.randn(batch_size, 64)",
        "self.fc = nn.Linear(64, 64)",
        "return self.fc(x).sum(1, keepdim=True).log_softmax(1)",
        {},
        {"zeros": "return x.new_zeros(len(x), 1)", "ones": "return x.new_ones(len(x), 1)"},
    ),
    "softmax_mean": Problem(
        "torch.randn(batch_size, 64)",
        "",
        "return x.softmax(1).mean(1)",
        {},
        {"filled": "return torch.full((64,), 1 / 64)"},
    ),
    "centred": Problem(
        "torch.randn(batch_size, 64)",
        "",
        "return F.layer_norm(x, (64,)).mean(1)",
        {},
        {"zeros": "return x.new_zeros(len(x))"},
    ),
}
"""Their outputs do not follow their inputs, the last two up to rounding."""
