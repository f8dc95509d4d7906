"""A training step: loss, backward and update, with the check that several steps move everything alike."""

import dataclasses

import pytest

from kernels.analysis import rates, recipes
from kernels.analysis.headline import headline
from kernels.report import recipe_captions, script
from kernels.schema.request import Candidate, ModelFile
from kernels.subjects import speedups
from kernels.subjects.recipe import recipe
from tests.stand_in import MODEL as FACTS
from tests.support import FAKE_CLOCK, race
from tests.test_calls import ran
from tests.test_models import HEAD, by_variant, raced

STEP = {"fixed": {"pass": "step"}}
NET = f"""{HEAD}
def block():
    return nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.Tanh(), nn.Conv2d(8, 8, 1), nn.Tanh())
def Model():
    return nn.Sequential(*(block() for _ in range(6)), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))
get_inputs = lambda: [torch.randn(4, 8, 16, 16), torch.randint(5, (4,))]
loss = lambda model, images, labels: nn.functional.cross_entropy(model(images), labels)
"""
# By the fake clock, an update takes 8 ms, and 2 ms if it is fused.
PRICED = f"""{FAKE_CLOCK}{NET}
class Priced(torch.optim.AdamW):
    def step(self):
        is_fused = self.param_groups[0]["fused"]
        spend(0.002 if is_fused else 0.008)
        super().step()
        FLAW
get_optimizer = lambda model: Priced(model.parameters(), lr=1e-4)
"""


def test_a_step_is_timed_whole_and_its_lines_train_a_plain_program_as_before(pool, tmp_path):
    source = PRICED.replace("FLAW", "")
    result = raced(pool, source, "fused optimizer", "foreach optimizer", "channels last", "checkpointing", **STEP)
    points, (found,) = by_variant(result), recipes.recipes(result)
    assert [points[name].check for name in ("fused optimizer", "foreach optimizer", "channels last")] == ["passed"] * 3
    assert "needs a memory limit" in points["checkpointing"].reason
    assert (found.is_exact, found.ratio.value) == (True, pytest.approx(0.25, rel=0.03))
    assert rates.as_json(result, found.point)["samples_per_s"] == pytest.approx(4 / 0.002, rel=0.03)
    assert "make_step(model, optimizer, loss)" in recipe_captions.how_to_paste(found)
    use = """
model, batch = Model(), get_inputs()
other, fast = __import__("copy").deepcopy(model), speed_up(model)
optimizer, step = get_optimizer(other), make_step(fast, get_optimizer(model), loss)
for _ in range(3):
    optimizer.zero_grad()
    (before := loss(other, *batch)).backward()
    optimizer.step()
    assert torch.allclose(step(*batch), before, atol=1e-4)
print(torch.allclose(model[-1].weight, other[-1].weight, atol=1e-5), int(model[0][1].num_batches_tracked))
"""
    assert ran(f"{source}\n{found.entrant.source}{use}".replace(FAKE_CLOCK, "spend = abs\n"), tmp_path) == "True 3\n"


@pytest.mark.parametrize(
    ("flaw", "told"),
    [
        ("is_fused and self.state[self.param_groups[0]['params'][0]]['exp_avg'].zero_()", "the change in 0.0.weight"),
        ("is_fused and self.param_groups[0].update(lr=0.0)", "several steps are not"),
        ("for each in self.state.values(): each['kept'] = torch.full([2], 1.0 + bool(is_fused))", "optimizer's kept"),
    ],
)
def test_steps_that_move_the_weights_or_the_state_otherwise_are_wrong_however_small_the_rate(pool, flaw, told):
    point = by_variant(raced(pool, PRICED.replace("FLAW", flaw), "fused optimizer", **STEP))["fused optimizer"]
    assert point.outcome == "wrong"
    assert told in point.reason


def test_checkpointing_is_offered_though_slower_where_the_model_is_over_the_limit(pool):
    source = (
        FAKE_CLOCK
        + NET.replace("nn.Tanh())", "Costly())")
        + ("class Costly(nn.Tanh):\n    def forward(self, x):\n        spend(0.001)\n        return x.tanh()\n")
    )
    peak = raced(pool, source, "as written", **STEP).points[0].measured.peak_bytes
    result = raced(pool, source, "checkpointing", max_memory=int(0.8 * peak), **STEP)
    assert [(point.reason, point.fits) for point in result.points] == [(None, False), (None, True)]
    (found,) = recipes.recipes(result)
    assert (found.is_exact, found.point.fits, found.pays_after_calls) == (True, True, None)
    assert headline(result).startswith("`checkpointing` fits it in")
    assert "slower, with the same results" in headline(result)


@pytest.mark.parametrize("which", ["step", "both"])
def test_a_flipped_relu_makes_no_right_gradient_wrong_and_a_missing_part_still_does(pool, which):
    problem = f"""{HEAD}
class Model(nn.Module):
    shift, share = 0, 1
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(256, 256) for _ in range(4))
    def forward(self, x):
        for layer in self.layers:
            x = 2 * (layer(x) + self.shift).relu()
        return x * self.share + x.detach() * (1 - self.share)
get_inputs = lambda: [torch.randn(1024, 256)]
loss = lambda model, x: (model(x) * x).sum(1).square().mean()
"""
    rewrites = {"rounds otherwise": "shift = 1e-6", "loses a tenth": "share = 0.9"}
    candidates = [Candidate(name=name, source=f"class ModelNew(Model): {body}") for name, body in rewrites.items()]
    model = ModelFile(name="mine", source=problem, candidates=candidates)
    points = by_variant(race(pool, model=model, fixed={"pass": which}, threads=1))
    assert (points["rounds otherwise"].reason, points["loses a tenth"].outcome) == (None, "wrong")


def test_the_defaults_train_any_module_and_the_exported_script_takes_steps(pool, tmp_path):
    body = "Model, get_inputs = lambda: nn.Sequential(nn.Dropout(), nn.Linear(4, 4)), lambda: [torch.randn(8, 4)]"
    result = raced(pool, HEAD + body, "fused optimizer", explain=True, **STEP)
    assert [point.check for point in result.points] == ["reference", "passed"]
    assert sum(share for _, share in recipes.layers(result, 0)) == pytest.approx(1)
    assert ran(script.to_script(result), tmp_path).count(" us   error") == 2


def test_a_candidate_whose_weights_go_stale_in_training_is_wrong(pool):
    problem = f"""{HEAD}
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
    def forward(self, x):
        return self.layer(x)
get_inputs = lambda: [torch.randn(8, 4)]
"""
    stale = """
class ModelNew(Model):
    def forward(self, x):
        weight = self.layer.weight
        self.first = getattr(self, "first", weight.detach().clone())
        return x @ (self.first + weight - weight.detach()).T + self.layer.bias
"""
    renamed = "class ModelNew(nn.Sequential):\n    def __init__(self):\n        super().__init__(nn.Linear(4, 4))"
    candidates = [Candidate(name="stale", source=stale), Candidate(name="renamed", source=renamed)]
    points = by_variant(race(pool, model=ModelFile(name="mine", source=problem, candidates=candidates), **STEP))
    assert points["renamed"].check == "passed"
    assert points["stale"].outcome in ("wrong", "approximate")


@pytest.mark.parametrize(
    ("ending", "fields", "told"),
    [
        (
            "loss = nn.CrossEntropyLoss()",
            STEP,
            "loss is a CrossEntropyLoss, and must be a function that takes the model",
        ),
        ("def loss(model, x, y): return model(x)", STEP, "loss, on line 10 of model, must return one number"),
        ("def get_optimizer(model): return [1]", STEP, "get_optimizer, on line 10 of model, gave a list"),
        ("get_optimizer = lambda _: torch.optim.SGD(Model().parameters())", STEP, "trains none of the weights"),
        ("", {}, "If the examples are meant for loss, set pass=step"),
    ],
)
def test_a_step_that_cannot_be_taken_gets_the_cause(pool, ending, fields, told):
    assert told in raced(pool, NET + ending, "as written", **fields).points[0].reason


def test_a_compiled_loss_is_in_the_step_and_float16_is_left_out(monkeypatch):
    import torch

    facts, offered, compiled = dataclasses.replace(FACTS, is_step=True, is_training=True), speedups.offered(1), []
    monkeypatch.setattr(torch, "compile", lambda function: compiled.append(function) or function)
    exec(recipe([offered["autocast to bfloat16"], offered["torch.compile, with the loss"]], facts), names := {})
    model, loss = torch.nn.Linear(2, 1, bias=False), lambda model, x: model(x).sum()
    before = model.weight.detach().clone()
    names["make_step"](names["speed_up"](model), torch.optim.SGD(model.parameters(), 1), loss)(torch.ones(2))
    assert (compiled, torch.allclose(model.weight, before - 1)) == ([loss], True)
    assert "GradScaler" in speedups.why_not(offered["autocast to float16"], facts)
