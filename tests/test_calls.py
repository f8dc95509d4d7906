"""What the user really calls: a method such as encode, or an object that holds modules."""

import dataclasses
import inspect
import subprocess
import sys

import pytest

from kernels.analysis import recipes
from kernels.analysis.cautions import warnings
from kernels.analysis.headline import headline
from kernels.common.messages import OUTSIDE
from kernels.common.model_facts import Parts
from kernels.report import real_calls, script
from kernels.schema.request import Candidate, ModelFile
from kernels.subjects import layers, speedups
from kernels.subjects.comparison_file import read_request
from kernels.subjects.recipe import for_parts, recipe
from tests.stand_in import MODEL as FACTS
from tests.stand_in import StandIns
from tests.support import FAKE_CLOCK, cli_json, race
from tests.test_models import HEAD, by_variant, raced

OFFERED = speedups.offered(2)
CLOCKS = f"""{FAKE_CLOCK}
for _name in ("calls", "decoding"):
    sys.modules["_kernelrace.frameworks.torch." + _name].time = types.SimpleNamespace(perf_counter=clocks.perf_counter)
"""
# By the fake clock a call takes 2 ms to tokenise, and 8 ms in the network, of which inference mode saves half.
ENCODER = f"""{CLOCKS}
import numpy as np, torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(128, 16), nn.Linear(16, 32)
    def forward(self, ids):
        spend(0.004 if torch.is_inference_mode_enabled() else 0.008)
        return self.head(self.words(ids)).mean(1)

class Model:
    def __init__(self):
        self.net = Net()
    def encode(self, texts, weights):
        spend(0.002)
        assert type(weights) is np.ndarray and weights.dtype == np.float64
        ids = torch.tensor([list(text.ljust(9).encode()) for text in texts])
        return self.net(ids).numpy() * weights

def get_examples():
    return [(texts, np.linspace(1, 2, 32)) for texts in (["a cat", "the dog"], ["one", "two"], ["x", "y", "z"])]

def call(model, texts, weights):
    return model.encode(texts, weights)
"""


def ran(code, folder):
    (folder / "program.py").write_text(code, encoding="utf-8")
    done = subprocess.run([sys.executable, "program.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_method_of_an_object_that_holds_a_module_is_timed_checked_scored_and_pasted(pool, tmp_path):
    score = "score = lambda model: float(model.encode(['cat'], np.ones(32)).sum())"
    result = raced(pool, ENCODER + score, "inference mode", "int8", explain=True)
    (found,) = recipes.recipes(result)
    assert "model.net.forward = " in found.entrant.source
    assert found.ratio.value == pytest.approx(0.6, rel=0.03)
    assert (found.point.measured.score, found.shapes) == (found.score_as_written, 2)
    assert by_variant(result)["int8"].outcome == "approximate"
    assert real_calls.outside(result, 0).startswith("20% of the call is spent outside the modules")
    shares = {layer.name: (layer, share) for layer, share in recipes.layers(result, 0)}
    assert shares[OUTSIDE][1] == pytest.approx(0.2, abs=0.01)
    inputs = layers.as_comparison(shares["net"][0], result.request.model, result.cases[0], "float32").inputs
    exec(inputs.replace(CLOCKS, "spend = abs"), names := {})
    assert names["layer"](*names["args"]).shape == (2, 32)

    use = "with torch.no_grad():\n    print(speed_up(Model()).encode(['a'], np.ones(32)).shape)"
    assert ran(f"{ENCODER}\n{found.entrant.source}\n{use}".replace(CLOCKS, "spend = abs"), tmp_path) == "(1, 32)\n"


def test_the_exported_script_makes_the_same_call(pool, tmp_path):
    source = ENCODER.replace(CLOCKS, "spend = abs")
    told = ran(script.to_script(raced(pool, source, "inference mode")), tmp_path)
    assert told.count("error 0.0e+00") == 2


def test_candidates_are_judged_through_the_call(pool):
    rewrites = {
        "same": "ModelNew = Model",
        "off": "class ModelNew(Model):\n    encode = lambda *given: -Model.encode(*given)",
    }
    candidates = [Candidate(name=name, source=source) for name, source in rewrites.items()]
    points = by_variant(race(pool, model=ModelFile(name="mine", source=ENCODER, candidates=candidates)))
    assert (points["same"].check, points["off"].outcome) == ("passed", "wrong")


def test_a_lossy_recipe_is_not_exact_just_because_its_labels_agree(pool):
    body = """
Model, get_inputs = lambda: nn.Sequential(nn.Linear(64, 8)), lambda: [torch.randn(4, 64)]
call = lambda model, x: [f"class {each}" for each in model(x).argmax(1).tolist()]
"""
    points = by_variant(raced(pool, HEAD + body, "int8", "inference mode"))
    assert (points["int8"].outcome, points["inference mode"].outcome) == ("approximate", "ok")
    assert "its logits" in points["int8"].reason


@pytest.mark.parametrize(
    ("call", "told"),
    [
        ("return model(x) + {}['key']", "In line 7 of model (return model(x) + {}['key']): KeyError"),
        ("model(x)", "call, on line 6 of model, returns nothing that can be checked"),
        ("return [model(x), object()]", "call, on line 6 of model, returns a object, which cannot be checked"),
        ("return x * 2", "call, on line 6 of model, never uses the model that it is given"),
        ("return only(x)", "call, on line 6 of model, never uses the model that it is given"),
    ],
)
def test_a_call_that_cannot_be_judged_gets_the_cause_and_its_line(pool, call, told):
    body = "only = nn.Linear(4, 4)\nModel = lambda: only\nget_inputs = lambda: [torch.randn(4)]\n"
    result = raced(pool, f"{HEAD}{body}def call(model, x):\n    {call}", "inference mode")
    assert headline(result) == "The model failed as written."
    assert told in result.points[0].reason


def test_speed_up_takes_a_call_and_an_object_that_holds_modules():
    import torch

    import kernelrace

    held = {"towers": [torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)], "name": "two"}
    call = lambda model, x: model["towers"][0](x) @ model["towers"][1](x).T  # noqa: E731
    result = kernelrace.speed_up(held, torch.randn(3, 4), call=call, variant="inference mode", budget=0.01, threads=1)
    assert list(result.frame.outcome) == ["ok", "ok"]
    with pytest.raises(Exception, match="call must be a function"):
        kernelrace.speed_up(held, torch.randn(3, 4), call="encode")


@pytest.mark.filterwarnings("ignore")
def test_a_recipe_has_the_models_methods_and_keys_or_says_that_it_has_not():
    import torch

    from kernels.frameworks.torch import models

    class Net(torch.nn.Module):
        config = "its own"

        def __init__(self):
            super().__init__()
            self.conv, self.norm, self.head = torch.nn.Conv2d(3, 4, 1), torch.nn.BatchNorm2d(4), torch.nn.Linear(2, 2)

        def forward(self, images):
            return self.head(self.norm(self.conv(images)))

    model = Net().eval()
    for step in (each for each in OFFERED.values() if not (speedups.why_not(each, FACTS) or each.group == "threads")):
        exec(text := recipe([step], FACTS), names := {})
        fast = names["speed_up"](model)
        assert (type(fast), fast.config) == (Net, "its own")
        assert "images" in inspect.signature(fast.forward).parameters
        assert models.lost_by(fast, model) == ("state_dict() keys" if step.name == "int8" else "")
        assert ("state_dict() keys" in text) == (step.name == "int8")


def test_the_parts_of_a_model_are_those_that_its_call_reaches():
    import torch
    from torch import nn

    from kernels.frameworks.torch import holders, tracing

    def block():
        return nn.Sequential(nn.Linear(8, 8), nn.ReLU())

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList([block(), block()])

        def forward(self, x):
            return self.blocks[1](self.blocks[0](x))

    class Lookalike(nn.Linear):
        pass

    net = nn.ModuleDict({"first part": nn.Sequential(Encoder(), nn.Sequential(nn.Linear(8, 2))), "unused": block()})
    trace = tracing.Trace(holders.as_module(["a tokenizer", net]))
    trace.follow(lambda: net["first part"].forward(torch.ones(8)))
    first = "getattr(model[1], 'first part')"
    smaller = [[f"*{first}"], [f"{first}[0]"], [f"*{first}[0].blocks"]]
    assert trace.parts() == Parts(["model[1]"], [first], [], smaller[-1], smaller)

    model = nn.ModuleList([Lookalike(2, 2), nn.Linear(2, 2), nn.BatchNorm1d(2)]).eval()
    trace = tracing.Trace(model)
    trace.follow(lambda: model[2](model[0](torch.ones(2, 2)).relu()))
    facts = dataclasses.replace(FACTS, kinds=trace.kinds())
    assert "the call runs none" in speedups.why_not(OFFERED["int8"], facts)
    assert "No batch norm runs right after" in speedups.why_not(OFFERED["folded batch norm"], facts)


def test_what_fails_on_the_whole_model_is_tried_on_smaller_parts_until_one_works(monkeypatch):
    costs = {"as written": 0.01, "inference mode": 0.009, "ONNX Runtime for each of model.blocks": 0.005}
    pool = StandIns(monkeypatch, lambda call: costs.get(call.name, "error"))
    pool.model = dataclasses.replace(
        FACTS, parts=Parts(smaller=[["model.encoder"], ["*model.blocks"], ["model.never"]])
    )
    model = ModelFile(name="mine", source="Model = get_inputs = None")
    result = pool.race(model=model, variants=["ONNX Runtime", "inference mode"], backends=["torch:cpu"], threads=2)
    assert set(by_variant(result)) == {*costs, "ONNX Runtime", "ONNX Runtime for model.encoder"}
    assert "for part in model.blocks:" in recipes.recipes(result)[0].entrant.source


def test_a_recipe_within_the_margin_gets_no_final(monkeypatch):
    pool = StandIns(monkeypatch, {"as written": 0.01, "inference mode": 0.0099, "channels last": 0.011}, noise=0)
    model = ModelFile(name="mine", source="Model = get_inputs = None")
    result = pool.race(model=model, variants=["inference mode", "channels last"], backends=["torch:cpu"])
    assert not by_variant(result)["inference mode"].is_confirmed


def test_the_blocks_of_a_model_that_cannot_be_exported_run_in_onnx_runtime(tmp_path):
    text = recipe([for_parts(OFFERED["ONNX Runtime"], ["*model.blocks"])], FACTS)
    program = """
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(torch.nn.Linear(4, 4) for _ in range(2))
    def forward(self, x):
        return self.blocks[1](self.blocks[0](x)[: int(x.sum() > 0) + 1])

exports, export = [], set_up_for
set_up_for = lambda *arguments: exports.append(0) or export(*arguments)
model, x = Model().eval(), torch.ones(3, 4)
print(torch.allclose(speed_up(model)(x), model(x), atol=1e-5), len(exports))
"""
    assert ran(text + program, tmp_path).splitlines()[-1] == "True 2"


COMPILED = """
inputs = '''
class Net(torch.nn.Linear):
    def twice(self, x):
        return self(self(x))
net, x = Net(4, 4), torch.randn(2, 4)
'''
"""


def test_a_compile_that_the_timed_call_never_runs_is_doubted(pool):
    compiled = "torch.compile(net, backend='eager')"
    variants = {
        "eager": ("", "net.twice(x)"),
        "wrapper": (f"fast = {compiled}", "fast.twice(x)"),
        "warmed": (f"fast = {compiled}; fast(x)", "fast.twice(x)"),
        "method": (f"twice = {compiled}.twice", "twice(x)"),
        "inline": ("", f"{compiled}.twice(x)"),
        "in place": ("net.forward = torch.compile(net.forward, backend='eager')", "net.twice(x)"),
        "whole": ("twice = torch.compile(net.twice, backend='eager')", "twice(x)"),
        "switched off": (f"fast = {compiled} if x.numel() > 100 else net", "fast.twice(x)"),
    }
    text = COMPILED + "".join(
        f'[[variants]]\nname = "{name}"\nframework = "torch"\nsetup = "{setup}"\ncode = "{code}"\n'
        for name, (setup, code) in variants.items()
    )
    result = race(pool, comparison=read_request(text.encode()).comparison)
    doubted = {name for name, point in by_variant(result).items() if point.doubts == ["nothing_compiled"]}
    assert doubted == {"wrapper", "warmed", "method", "inline"}
    (caution,) = (each for each in warnings(result) if each.kind == "nothing_compiled")
    assert "model.forward = torch.compile(model.forward)" in caution.remedy
    assert "nothing" in headline(result).rpartition("But")[2]
    assert cli_json("show", result.header.run)["warnings"]
