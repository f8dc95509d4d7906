"""A rewrite gets the model's weights, also where it folds them as it is built."""

import pytest
import torch
from torch import nn

from kernels.frameworks.torch import weights as torch_weights
from kernels.frameworks.torch.matching import BY_NAME, Matching

X = torch.randn(5, 4, generator=torch.Generator().manual_seed(1))


def module(define, forward):
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            define(self)

    Own.forward = forward

    def make():
        torch.manual_seed(0)
        return Own()

    return make


def layers(**makers):
    def define(self):
        for name, make in makers.items():
            setattr(self, name, make())

    return define


def linear():
    return nn.Linear(4, 4)


def norm():
    return nn.BatchNorm1d(4)


def folded(first, second):
    return nn.utils.fuse_linear_bn_eval(first.eval(), second.eval())


def fold_and_keep(self):
    self.fc, self.bn = linear(), norm()
    self.both = folded(self.fc, self.bn)


def fold_in_place(self):
    self.fc = folded(linear(), norm())
    self.fc.weight.data *= 2
    self.fc.bias.data *= 2


def own_statistics(self):
    self.fc = linear()
    self.register_buffer("var", torch.ones(4))
    self.register_buffer("mean", torch.zeros(4))
    self.gain, self.shift = nn.Parameter(torch.ones(4)), nn.Parameter(torch.zeros(4))


def fold_after_initialising(self):
    self.fc, self.bn = linear(), norm()
    nn.init.ones_(self.bn.weight)
    self.both = folded(self.fc, self.bn)


def as_the_model(self, x):
    return 2 * self.bn(self.fc(x))


def by_own_statistics(self, x):
    return 2 * ((self.fc(x) - self.mean) / (self.var + 1e-5).sqrt() * self.gain + self.shift)


def shifted(self, x):
    return x + self.shift


MASK = torch.ones(5, 4).tril()
MASKED = module(lambda self: self.register_buffer("mask", MASK.clone()), lambda self, x: x * self.mask)
SHIFTED = module(layers(shift=lambda: nn.Parameter(torch.rand(1, 4))), shifted)
MODEL = module(layers(fc=linear, bn=norm), as_the_model)
TWO_NORMS = module(layers(a=norm, b=norm), lambda self, x: self.b(self.a(x)))
TWO_LAYERS = module(layers(a=linear, b=linear), lambda self, x: self.b(self.a(x)))


def outcome(model, rewrite):
    """As the check decides it: with the weights as made, and then with them moved."""
    weights = torch_weights.built(model)[1]
    own, matching = Matching(weights, model), Matching(weights, rewrite)
    for is_moved in (False, True):
        expected = own.model(BY_NAME, is_moved).eval()(X)
        answers = (matching.model(way, is_moved).eval()(X) for way in matching.ways(is_moved))
        if not any(torch.allclose(each, expected, atol=1e-4) for each in answers):
            return ("unsure" if matching.why_unsure(is_moved) else "wrong") + " once moved" * is_moved
    return "right"


@pytest.mark.parametrize(
    ("model", "define", "forward", "expected"),
    [
        (MODEL, layers(spare=lambda: torch.rand(3), bn=norm, fc=linear), as_the_model, "right"),
        (MODEL, layers(a=linear, b=norm), lambda self, x: 2 * self.b(self.a(x)), "right"),
        (MODEL, layers(both=lambda: folded(linear(), norm())), lambda self, x: 2 * self.both(x), "right"),
        (MODEL, fold_and_keep, lambda self, x: 2 * self.both(x), "right"),
        (MODEL, fold_after_initialising, lambda self, x: 2 * self.both(x), "right"),
        (
            MASKED,
            lambda self: self.register_buffer("mask", MASK == 0),
            lambda self, x: x.masked_fill(self.mask, 0),
            "right",
        ),
        (SHIFTED, layers(spare=lambda: torch.rand(1), shift=lambda: nn.Parameter(torch.rand(4))), shifted, "right"),
        (MODEL, fold_in_place, lambda self, x: self.fc(x), "right"),
        (TWO_LAYERS, layers(b=linear, a=linear), lambda self, x: self.b(self.a(x)), "right"),
        (MODEL, layers(fc=linear, bn=norm), lambda self, x: self.bn(self.fc(x)), "wrong"),
        (MODEL, layers(a=linear, b=norm), lambda self, x: self.b(self.a(x)), "wrong"),
        (TWO_LAYERS, layers(a=linear), lambda self, x: self.a(x), "wrong"),
        (MODEL, layers(fc=linear, bn=norm), lambda self, x: 2 * self.fc(x), "wrong once moved"),
        (MODEL, layers(fc=linear), lambda self, x: 2 * self.fc(x), "wrong once moved"),
        (MODEL, layers(a=linear, b=norm), lambda self, x: 2 * self.a(x), "wrong once moved"),
        (TWO_NORMS, layers(a=norm, b=norm), lambda self, x: self.a(self.a(x)), "wrong once moved"),
        (MODEL, layers(w=lambda: nn.Parameter(torch.randn(4, 4))), lambda self, x: 2 * x @ self.w, "unsure"),
        (TWO_LAYERS, layers(second=linear, first=linear), lambda self, x: self.second(self.first(x)), "right"),
        (TWO_LAYERS, layers(first=linear, second=linear), lambda self, x: self.second(self.first(x)) + 1, "wrong"),
        (TWO_LAYERS, layers(first=linear, second=linear), lambda self, x: self.first(self.first(x)), "wrong"),
        (MODEL, own_statistics, by_own_statistics, "unsure once moved"),
    ],
)
def test_only_a_rewrite_whose_weights_are_matched_is_called_wrong(model, define, forward, expected):
    assert outcome(model, module(define, forward)) == expected


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_rewrite_may_quantise_its_layers():
    def quantised():
        return torch.ao.quantization.quantize_dynamic(TWO_LAYERS(), {nn.Linear})

    rewrite = Matching(torch_weights.built(TWO_LAYERS)[1], quantised).model(BY_NAME, False)
    assert torch.allclose(rewrite(X), TWO_LAYERS()(X), atol=0.05)


def test_watching_a_build_changes_neither_its_weights_nor_torch():
    before = vars(nn.BatchNorm1d).copy(), nn.Linear.__init__
    watched, weights = torch_weights.built(MODEL)
    assert torch.equal(watched.fc.weight, MODEL().fc.weight)
    assert [each.name for each in weights if each.is_initial] == [
        f"bn.{name}" for name in ("weight", "bias", "running_mean", "running_var")
    ]
    assert (vars(nn.BatchNorm1d), nn.Linear.__init__) == before


def test_what_a_rewrite_holds_in_another_precision_is_not_cast():
    weights = torch_weights.built(MODEL)[1]
    rewrite = nn.Sequential(linear(), linear().bfloat16())
    placed = torch_weights.placed_like(weights, rewrite, "cpu", "float64")
    assert [each.weight.dtype for each in placed] == [torch.float64, torch.bfloat16]
