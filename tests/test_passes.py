"""Forward, backward or both."""

import pytest

from kernels import experiments
from kernels.diagnostics.selfcheck import check_results, small_cases
from kernels.report.frame import frame
from kernels.runner.planning import plan
from kernels.schema.backend import Backend
from kernels.schema.request import Request
from tests.support import FAKE_CLOCK, comparison, on_torch, outcomes, race, reasons, require

PASSES = {"pass": ["forward", "backward", "both"]}
INPUTS = "x = rng.standard_normal((6, 8))\nw = rng.standard_normal(8)"


def test_a_right_output_with_a_wrong_gradient_is_wrong_and_other_frameworks_are_unsupported(pool):
    variants = [
        on_torch("(x * w).softmax(1)"),
        on_torch("(x * w).log_softmax(1).exp()"),
        on_torch("(x * w.detach()).softmax(1)"),
        on_torch("e = (x * w).exp()\ne / e.sum(1, keepdim=True).detach()"),
        on_torch("(x * w).softmax(1).detach()"),
        "np.exp(x * w) / np.exp(x * w).sum(1, keepdims=True)",
    ]
    result = race(pool, comparison=comparison(*variants, inputs=INPUTS, axes=PASSES), explain=True)
    assert outcomes(result) == ["ok"] * 6 + ["ok", "ok", "wrong", "wrong", "wrong", "unsupported"] * 2
    told = reasons(result)[8:11]
    assert told[0].startswith("In the gradient of w")
    assert told[1].startswith("In the gradient of x")
    assert "no gradient" in told[2]
    assert all(0 < point.measured.error < 1e-5 and not point.profile.failure for point in result.timed)


def test_each_pass_times_its_own_part_and_gradients_are_cleared_before_every_call(pool):
    setup = f"""{FAKE_CLOCK}
class Slow(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        spend(0.03)
        return x * 2

    @staticmethod
    def backward(context, gradient):
        assert x.grad is None
        spend(0.01)
        return gradient * 2
"""
    code = "assert torch.is_grad_enabled() == x.requires_grad and not w.requires_grad\nSlow.apply(x)"
    result = race(pool, comparison=comparison(on_torch(code, setup), inputs=INPUTS, axes=PASSES, grad=["x"]))
    assert reasons(result) == [None] * 3
    assert [point.timing.value for point in result.timed] == pytest.approx([0.03, 0.01, 0.04], rel=0.02)


def test_a_modules_weights_get_gradients_that_are_checked_whatever_it_is_called(pool):
    block = "torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3))"
    last = "layout = torch.channels_last\nnet = {}.to(memory_format=layout)\n"
    last += "moved = (x * scale).contiguous(memory_format=layout)"
    variants = [
        on_torch("net(moved)", last.format(block)),
        on_torch("norm(conv(x * scale))", f"conv, norm = {block}"),
        on_torch("net(x * scale)", f"net = {block}\nnet[0].weight.requires_grad_(False)"),
    ]
    inputs = "x = rng.standard_normal((4, 2, 8, 8))\nscale = rng.random(8)"
    result = race(pool, comparison=comparison(*variants, inputs=inputs, axes={"pass": ["both"]}))
    assert outcomes(result) == ["ok", "ok", "wrong"], reasons(result)
    assert "gradient of net.0.weight" in result.points[2].reason


DIFFERENTIABLE = [each for each in experiments.registry().values() if each.differentiable]


@pytest.mark.parametrize("experiment", DIFFERENTIABLE, ids=lambda each: each.name)
def test_every_torch_variant_of_a_differentiable_experiment_has_the_right_gradients(pool, experiment):
    require(pool, "torch:cpu")
    declined = set()
    for params in small_cases(experiment, 67):
        found = check_results(pool, Backend("torch:cpu"), experiment, params | {"pass": "both"})
        assert None in found.values()
        assert {each.reason for each in found.values() if each and each.outcome != "unsupported"} == set()
        declined |= {name for name, each in found.items() if each}
    assert declined <= {"out", "in_place", "view", "efficient", "cudnn"}


def test_an_experiments_backward_pass_opens_on_torch_and_claims_no_bandwidth(pool):
    request = plan.complete(Request(experiment="softmax", fixed={"pass": "backward", "rows": 4}))
    assert (request.variants, request.backends) == (["library", "composed"], ["torch"])
    result = race(pool, experiment="softmax", fixed={"rows": 4}, sweep=PASSES, backends=["torch:cpu", "numpy"])
    assert outcomes(result) == ["ok"] * 3 + ["ok", "ok", "unsupported"] * 2
    assert frame(result)["bytes_per_s"].notna().tolist() == [True] * 3 + [False] * 6


def test_weights_may_be_copied_fused_or_defined_in_another_order_but_not_left_out(pool):
    inputs = """
import torch
x = rng.standard_normal((6, 8), dtype=np.float32)
left, right = torch.nn.Linear(8, 4, bias=False), torch.nn.Linear(8, 4, bias=False)

def both(x):
    return torch.cat([left(x), right(x)], 1)
"""
    norms = "{}, {} = torch.nn.LayerNorm(8), torch.nn.LayerNorm(8)\n"
    usual, swapped = norms.format("first", "last"), norms.format("last", "first")
    fused = usual + "w = torch.nn.Parameter(torch.cat([left.weight, right.weight]).detach())"
    copies = "import copy\nleft, right = copy.deepcopy([left, right])\ny = x.detach().clone().requires_grad_()"
    variants = [
        on_torch("h = first(x)\nlast(torch.cat([left(h), right(h)], 1))", usual),
        on_torch("last(both(first(x)))", swapped),
        on_torch("h = first(y)\nlast(torch.cat([left(h), right(h)], 1))", usual + copies),
        on_torch("last(first(x) @ w.T)", fused),
        on_torch("last(first(x.detach()) @ w.T)", fused),
        on_torch("last(first(x) @ w.detach().T)", fused),
    ]
    result = race(pool, comparison=comparison(*variants, inputs=inputs, axes={"pass": ["both"]}))
    assert outcomes(result) == ["ok"] * 4 + ["wrong"] * 2, reasons(result)
    assert [bool(point.measured.notes) for point in result.timed] == [False, False, False, True]


def test_backward_passes_are_checked_against_the_first_variant_that_has_them_in_any_order_if_asked(pool):
    held = "import dataclasses\nTop = dataclasses.make_dataclass('Top', ['values'])"
    variants = [
        "np.sort(a)[-9:]",
        on_torch("a.sort().values[-9:]"),
        on_torch("Top(a.topk(9).values)", held),
        on_torch("a.topk(9).values.detach() + 0 * a[:9]"),
    ]
    written = comparison(*variants, axes={"pass": ["both"], "n": [50]}, check="any-order")
    assert outcomes(race(pool, comparison=written)) == ["unsupported", "ok", "ok", "wrong"]
