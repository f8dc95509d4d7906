"""What can be checked of Triton without a card: results, and that our kernels compile for one."""

import subprocess
import sys

import pytest

from kernels.common.errors import Refused
from kernels.runner.planning import plan
from kernels.runner.processes import handle
from kernels.schema.backend import Backend, installed
from kernels.schema.request import Request
from kernels.subjects.comparison_file import examples
from tests.support import ROOT, comparison, on_torch, outcomes, race, reasons

pytestmark = pytest.mark.skipif(not installed("triton"), reason="Triton is built only for Linux")

INTERPRET = """
import itertools
import torch
from kernels.custom import filter_triton

torch.manual_seed(0)
short = itertools.product((torch.float32, torch.float64, torch.int32), (1, 63, 65, 1031), (-1, 500, 1000))
for dtype, n, threshold in [*short, (torch.float32, 64 * 300 + 1, 500)]:
    x = (torch.rand(n) * 1000).to(dtype)
    out = torch.full_like(x, -7)
    run = filter_triton.triton_filter(x, threshold, out, True, 64, 8)
    assert torch.equal(out[: run()], x[x > threshold]), (dtype, n, threshold)
print("right")
"""
# The interpreter runs blocks one after another, so on its own it never looks back further than one.
LOOK_FAR_BACK = """
import torch
from triton.runtime.interpreter import interpreter_builder
from kernels.custom.filter_triton import keep_in_one_pass

x, out = torch.rand(64 * 20), torch.zeros(64 * 20)
status, counts = torch.zeros(21, dtype=torch.int64), (x > 0.5).view(20, 64).sum(1)
status[:19] = counts[:19] * 4 + 1
status[2] = counts[:3].sum() * 4 + 2
set_index = interpreter_builder.set_grid_idx
interpreter_builder.set_grid_idx = lambda *_: set_index(19, 0, 0)
keep_in_one_pass[(20,)](x, torch.tensor([0.5]), out, status, x.numel(), 64, 4)
assert status[20] == counts.sum()
assert torch.equal(out[counts[:19].sum() : counts.sum()], x[-64:][x[-64:] > 0.5])
print("right")
"""
COMPILE = """
import runpy, sys, tempfile
from pathlib import Path
import triton
from triton.backends.compiler import GPUTarget
from kernels.custom.filter_triton import keep_in_one_pass
from kernels.experiments.filter import experiment
from kernels.diagnostics.gpu_check.subjects import CANDIDATE
from kernels.subjects.comparison_file import examples

def defined(source):
    path = Path(tempfile.mkdtemp(dir=sys.argv[1]), "kernel.py")
    path.write_text(f"import triton\\nimport triton.language as tl\\ncolumns = 1\\n{source}")
    return runpy.run_path(path)

def ptx(kernel, types, card, warps=4, **constants):
    signature = dict(zip(kernel.arg_names, types.split() + ["constexpr"] * len(constants)))
    source = triton.compiler.ASTSource(kernel, signature, constants)
    return triton.compile(source, target=GPUTarget("cuda", card, 32), options=dict(num_warps=warps)).asm["ptx"]

(example,) = (each for each in examples().values() if "Triton" in each.title)
softmax, add_relu = defined(example.variants[-1].setup)["softmax_of_row"], defined(CANDIDATE)["add_relu"]
product = defined('''
@triton.jit
def product(x):
    at = x + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    tl.store(at, tl.dot(tl.load(at), tl.load(at)))
''')["product"]
space = experiment.find("scan", "triton").tune()
for card in (80, 90, 100):
    assert f".target sm_{card}" in ptx(softmax, "*fp32 *fp32 i32", card, BLOCK=1024)
    assert f".target sm_{card}" in ptx(add_relu, "*fp32 *fp32 *fp32 i32", card, BLOCK=1024)
    assert "tf32" not in ptx(product, "*fp32", card)
    for block in space["BLOCK"]:
        for warps in space["num_warps"]:
            made = ptx(keep_in_one_pass, "*fp32 *fp32 *fp32 *i64 i32", card, warps, BLOCK=block, WINDOW=32 * warps)
            assert made.count("ld.volatile") == 1, "each thread must read exactly one status word"
            assert "atom." not in made
print("right")
"""


@pytest.mark.parametrize(
    ("script", "interpret"),
    [(INTERPRET, "1"), (LOOK_FAR_BACK, "1"), (COMPILE, "0")],
    ids=["results", "look-back", "compiles"],
)
def test_our_triton_kernels(script, interpret, tmp_path):
    backend = Backend("torch:cpu")
    environment = handle._environment(backend, backend.worker_setup(1)) | {"TRITON_INTERPRET": interpret}
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.stdout.strip() == "right", done.stderr


def test_no_shipped_kernel_is_left_out_of_that():
    sources = [path for path in (ROOT / "kernels").rglob("*") if path.suffix in (".py", ".toml")]
    assert sum(path.read_text().count("@triton.jit") for path in sources) == 3


DOUBLE = """
{decorator}
@triton.jit
def double(source, target, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at, mask=at < n) * {factor}, mask=at < n)

out = torch.empty_like(a)
"""
TUNED = "@triton.autotune([triton.Config({'BLOCK': size}) for size in (32, 64)], key=['n'])"


def kernel(factor, decorator="", block=", 32"):
    code = f"double[lambda meta: (triton.cdiv(n, meta['BLOCK']),)](a, out, n{block})\nout"
    return {"framework": "triton", "setup": DOUBLE.format(decorator=decorator, factor=factor), "code": code}


def test_without_a_card_a_users_kernel_is_checked_and_gets_no_time(pool):
    variants = on_torch("2 * a"), kernel(2), kernel(2, TUNED, block=""), kernel(3), kernel("missing")
    result = race(pool, comparison=comparison(*variants), backends=["torch:cpu", "triton:cpu"])
    assert outcomes(result) == ["ok", "unsupported", "unsupported", "wrong", "error"], reasons(result)
    assert all(reason.startswith("It ran, and its result is right.") for reason in reasons(result)[1:3])
    assert "missing" in reasons(result)[4]


@pytest.mark.parametrize("before", [[], [on_torch("2 * a")]], ids=["alone", "after torch"])
def test_without_a_card_every_configuration_is_checked(pool, before):
    variant = kernel("(2 + (BLOCK == 64))", block=", size") | {"tune": {"size": [17, 32, 64, 128]}}
    backends = ["torch:cpu"] * len(before) + ["triton:cpu"]
    point = race(pool, comparison=comparison(*before, variant), backends=backends).points[-1]
    assert [(each.values["size"], each.outcome) for each in point.tuned.failed] == [(17, "error"), (64, "wrong")]
    assert (point.outcome, point.tuned.tried, point.tuned.best) == ("unsupported", 4, None)


def test_the_shipped_kernel_is_right(pool):
    (example,) = (each for each in examples().values() if "Triton" in each.title)
    fixed = {axis: values[0] for axis, values in example.axes.items()}
    result = race(pool, comparison=example, fixed=fixed, backends=["torch:cpu", "triton:cpu"])
    assert reasons(result)[-1].startswith("It ran, and its result is right.")


def test_an_axis_may_have_the_name_of_a_module_only_if_no_variant_sees_that(pool):
    result = race(pool, comparison=comparison("a * tl", axes={"n": [10], "tl": [2]}))
    assert outcomes(result) == ["ok"]
    with pytest.raises(Refused, match="An axis cannot be named 'tl'"):
        plan.complete(Request(comparison=comparison({"framework": "triton", "code": "a"}, axes={"tl": [2]})))


def test_naming_a_variant_does_not_bring_in_the_interpreter():
    assert plan.complete(Request(experiment="filter", variants=["scan"])).backends == ["taichi"]
