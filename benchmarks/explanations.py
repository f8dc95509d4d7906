"""Whether the Why view tells the truth. benchmarks/models.py runs these."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.common import race, report
from kernels.analysis import before_after, compiler_stops, gains, recipes
from kernels.analysis.result import Result
from kernels.common import work
from kernels.schema.request import Candidate, ModelFile, Request

_BLOCK = """
import time, torch
from torch import nn
from torch.nn import functional as F


class {name}(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(128, 128, 3, padding=1), nn.LayerNorm(128)
        self.qkv, self.out = nn.Linear(128, 384), nn.Linear(128, 128)

    def forward(self, x):
        x = self.norm(self.conv(x.transpose(1, 2)).transpose(1, 2))
        q, k, v = self.qkv(x).view(8, 256, 3, 4, 32).permute(2, 0, 3, 1, 4)
        y = F.gelu(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        {planted}
        return x + self.out(y)


def get_inputs():
    return [torch.randn(8, 256, 128)]
"""
# Each with the kind and the operator that the view must name.
_PLANTED = {
    "y.sort(1)": (work.OTHER, "sort"),
    "y.cumsum(1).cumsum(0)": (work.OTHER, "cumsum"),
    "y.abs().lgamma()": (work.ELEMENTWISE, "lgamma"),
    "[y.permute(2, 1, 0).contiguous() for _ in range(6)]": (work.COPIES, "contiguous"),
    "torch.bmm(y.repeat(1, 2, 1), y.repeat(1, 2, 1).mT)": (work.PRODUCTS, "bmm"),
    "F.conv2d(y[:, None], torch.ones(1, 1, 5, 5))": (work.CONVOLUTIONS, "conv2d"),
    "F.scaled_dot_product_attention(q, k, v)": (work.ATTENTION, "scaled_dot_product_attention"),
    "[y.softmax(1) for _ in range(8)]": (work.NORMALISATION, "softmax"),
    "F.max_pool2d(y, 5, 1)": (work.OTHER, "max_pool2d"),
    "sum(range(200_000))": (work.BETWEEN, "after gelu"),
}
_LOGGING_SCRIPT = """
import json, sys, torch
import model as own

is_step = hasattr(own, "loss")
for code in json.load(sys.stdin):
    torch.compiler.reset()
    exec(code, names := {})
    model, batch = names["speed_up"](own.Model().train(is_step)), own.get_inputs()
    args, kwargs = ([], batch) if hasattr(batch, "keys") else (batch, {})
    with torch.set_grad_enabled(is_step):
        if is_step:
            names["make_step"](model, own.get_optimizer(model), own.loss)(*args, **kwargs)
        else:
            own.call(model, *args, **kwargs)
"""


def planted() -> None:
    model, named = _BLOCK.format(name="Model", planted="pass"), 0
    for line, (kind, operator) in _PLANTED.items():
        slow = Candidate(name="planted", source=_BLOCK.format(name="ModelNew", planted=line))
        result = race(Request(model=ModelFile(name="block", source=model, candidates=[slow]), explain=True))
        (pair,) = before_after.pairs(result, 0)
        is_named = kind in gains.changes(pair)[0].kinds and pair.differences[0].name == operator
        named += is_named
        print(f"  {'named ' if is_named else 'MISSED'} {line}: {gains.gain(result, pair)}", flush=True)
    report("A planted operation is the largest difference", f"{named} of {len(_PLANTED)}", "9 of 10", named >= 9)


def _sum(what: str, parts: float, timed: float) -> None:
    report(f"  {what}", f"{parts / timed:.2f} of the timed call", "within 15%", abs(parts / timed - 1) <= 0.15)


def _logged_breaks(result: Result, folder: Path) -> set[str]:
    """What a plain script prints for each compiling recipe that was tried, as file names and lines."""
    tried = [point.entrant for point in result.points if point.entrant]
    codes = [each.source for each in tried if "compile" in each.line.variant]
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command, variables["TORCH_LOGS"] = [sys.executable, "-c", _LOGGING_SCRIPT], "graph_breaks"
    done = subprocess.run(command, input=json.dumps(codes), cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    return {Path(place).name for place in re.findall(r"in user code at (\S+:\d+)", done.stderr)}


def of_a_search(result: Result, folder: Path, search_seconds: float, explaining_seconds: float) -> None:
    share = explaining_seconds / search_seconds
    report("  explaining", f"{explaining_seconds:.0f} s, {share:.0%} of the search", "at most a third", share <= 1 / 3)
    pairs = before_after.pairs(result, 0)
    for side in {side.point: side for pair in pairs for side in (pair.before, pair.last)}.values():
        _sum(f"operators, {side.point.line.variant}", side.profiled_s, side.point.timing.value)
    _sum("layers, as written", sum(each.layer.seconds for each in recipes.layers(result, 0)), pairs[0].before.seconds)
    for pair in pairs:
        print(f"    {gains.gain(result, pair)} {gains.what_is_left(result, pair)} {gains.phases(pair.last)}")
    breaks = compiler_stops.as_json(result, "graph break")
    listed = {Path(each["inside"] or f"{each['file']}:{each['line']}").name for each in breaks}
    logged = _logged_breaks(result, folder)
    report("  graph breaks", f"{sorted(listed)}, and torch logs {sorted(logged)}", "the same", listed == logged)
