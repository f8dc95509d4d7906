"""Explaining real runs: what each variant's profile holds, what a step touched, and what stops the compiler."""

import json
import os
import re
import subprocess
import sys

import pytest

from kernels.analysis import before_after, compiler_stops, recipes
from kernels.analysis.result import Result
from kernels.common import work
from kernels.report import exports, why_view
from kernels.report.summary import summary
from kernels.runner.runner import carry_out
from kernels.schema.request import Candidate, ModelFile
from kernels.storage import archive, store
from tests.support import FAKE_CLOCK, cli, cli_json, comparison, on_torch, race, require
from tests.test_models import HEAD, PRICED, by_variant, raced

BREAKING = f"""{HEAD}import copy, logging
class Block(nn.Module):
    def forward(self, x):
        return x + 1 if x.sum() > -1e9 else x
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])
    def rest(self, x):
        self.top = x.max().item()
        print("secret", x.shape)
        kept = x[x > 0]
        return kept.sum() + x
    def forward(self, x, word):
        for block in self.blocks:
            x = block(x)
        return self.rest(x)
def get_examples():
    return [[torch.rand(n), "private"] for n in (5, 6, 7)]
"""
SMALL = f"""{HEAD}
def Model():
    return nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 2))
def get_inputs():
    return [torch.randn(4, 8)]
"""


def calls_by_kind(point):
    found = {}
    for each in point.profile.work:
        found[each.kind] = found.get(each.kind, 0) + each.calls
    return {kind: calls for kind, calls in found.items() if calls}


def test_the_graph_breaks_are_those_that_torch_logs_at_the_users_lines_with_remedies(tmp_path):
    path = tmp_path / "breaking.py"
    path.write_text(BREAKING)
    # Only the capture of the graph matters here, so no kernel is built.
    plain = "import breaking, torch\ntorch.compile(breaking.Model(), backend='eager')(*breaking.get_examples()[0])"
    variables = os.environ | {"TORCH_LOGS": "graph_breaks"}
    log = subprocess.run([sys.executable, "-c", plain], cwd=tmp_path, env=variables, capture_output=True, text=True)
    logged = {int(line) for line in re.findall(r"in user code at \S*breaking.py:(\d+)", log.stderr)}

    told = cli_json("run", path, "--variant=torch.compile", "--threads=1", "--budget=0.01", "--explain")
    breaks = {each["line"]: each for each in told["graph_breaks"]}
    assert breaks.keys() == logged == {6, 12, 13, 14}
    assert len(told["graph_breaks"]) == 4
    assert {each["file"] for each in breaks.values()} == {"breaking.py"}
    for line, words in {6: "branches on a tensor", 12: ".item()", 13: "prints", 14: "depends on the data"}.items():
        assert words in breaks[line]["reason"]
        assert breaks[line]["code"] == BREAKING.splitlines()[line - 1].strip()
        assert breaks[line]["remedy"]
    assert "in a loop" in breaks[6]["reason"]
    assert "Graph break at breaking.py, line 12" in cli("show", told["run"]).stdout


def test_a_recompile_is_listed_with_its_cause_and_no_value_of_the_users(pool):
    code = """
def scaled(x, word):
    return x * len(word) + (word == "private")
fast = torch.compile(scaled, backend="eager")
fast(a, "private"), fast(a[:7], "private"), fast(a, "other")"""
    asked = comparison(on_torch("a * 5"), on_torch("fast(a, 'other')", code.strip()))
    result = race(pool, comparison=asked, backends=["torch:cpu"])
    found = compiler_stops.as_json(result, "recompile")
    assert [(each["file"], each["line"], each["variants"]) for each in found] == [
        ("setup", 1, ["v1"]),
        ("setup", 2, ["v1"]),
    ]
    assert found[0]["reason"] == "Axis 0 of `x` changed from 100 to 7."
    assert "Python value of `word`" in found[1]["reason"]
    assert "private" not in found[1]["reason"]


def test_a_break_inside_a_library_is_put_at_the_users_call(pool):
    setup = "import statistics\ndef middle(x):\n    return statistics.median([x.sum(), x.max()])\n"
    setup += "fast = torch.compile(middle, backend='eager')"
    result = race(pool, comparison=comparison(on_torch("fast(a)", setup)), backends=["torch:cpu"])
    first, *_ = compiler_stops.as_json(result, "graph break")
    assert (first["file"], first["line"]) == ("setup", 3)
    assert re.fullmatch(r"statistics.py:\d+", first["inside"])


def test_compiled_kernels_and_onnx_runtimes_operators_stand_under_their_kinds(pool):
    pytest.importorskip("onnxruntime")
    result = raced(pool, SMALL, "torch.compile", "ONNX Runtime", explain=True)
    folder = store.folder(result.header.run)
    carry_out(pool, folder, "explain")  # That takes whichever the run's own pass left.
    points = by_variant(Result(folder.read()))
    assert calls_by_kind(points["as written"]) == {work.PRODUCTS: 2, work.NORMALISATION: 1, work.ELEMENTWISE: 1}
    assert calls_by_kind(points["torch.compile"]) == {work.PRODUCTS: 2, work.NORMALISATION: 1}
    (fused,) = (each for each in points["torch.compile"].profile.work if each.fuses)
    assert (fused.name, fused.fuses) == ("fused gelu, native_layer_norm", [work.NORMALISATION, work.ELEMENTWISE])
    assert points["as written"].profile.demands[work.PRODUCTS].flops == 2 * 4 * 8 * (8 + 2)
    assert "onnx::LayerNormalization" in points["ONNX Runtime"].profile.timeline.names
    assert why_view.about_the_compiler(result, 0) == "Nothing breaks the graph for `torch.compile`."

    run = folder.read()
    events = json.loads(exports.export(run, "trace"))["traceEvents"]
    assert {each["args"]["name"] for each in events if each["name"] == "process_name"} == points.keys()
    assert "Kind of work" in exports.export(run, "markdown").decode()
    assert "Kind of work" in exports.export(run, "html").decode()
    exported = exports.export(run, "json")
    folder.delete()
    imported = Result(archive.import_run(exported)[0].read())
    assert len(before_after.pairs(imported, 0)) == 2


def test_each_step_says_which_layers_it_changed(pool):
    source = PRICED.replace("Linear(8, 10)", "Linear(8, 10)\n        self.own = Subclass(10, 10)")
    source = source.replace("self.head(self.conv(x).mean((2, 3)))", "self.own(self.head(self.conv(x).mean((2, 3))))")
    source += "class Subclass(torch.nn.Linear):\n    pass\n"
    result = raced(pool, source, "int8", "channels last", "inference mode", explain=True)
    found = {step: reach for each in summary(result)["recipes"] for step, reach in each["touched"].items()}
    assert {step: (reach["layers"], reach["of"]) for step, reach in found.items()} == {
        "int8": (1, 2),
        "channels last": (1, 1),
        "inference mode": (3, 3),
    }
    shares = {layer.name: share for layer, share in recipes.layers(result, 0)}
    assert [found[step]["share"] for step in ("int8", "channels last")] == pytest.approx(
        [shares["head"], shares["conv"]]
    )
    told = [each for pair in before_after.pairs(result, 0) for each in why_view.touched(result, pair)]
    assert any(re.fullmatch(r"`int8` changed 1 of 2 linear layers, .*% of the time\.", each) for each in told)


def test_a_fold_touches_only_the_norms_that_follow_a_convolution(pool):
    layers = "nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.BatchNorm2d(4)"
    source = f"{HEAD}Model, get_inputs = lambda: nn.Sequential({layers}), lambda: [torch.randn(2, 3, 6, 6)]"
    result = raced(pool, source, "folded batch norm")
    reach = recipes.touched(result, by_variant(result)["folded batch norm"])["folded batch norm"]
    assert (reach.layers, reach.of, reach.share) == (1, 2, None)


@pytest.mark.parametrize("which", ["backward", "both", "step"])
def test_the_backward_pass_is_split_by_layer_and_the_optimizer_has_its_share(monkeypatch, which):
    torch = pytest.importorskip("torch")
    from kernels.frameworks.torch import calls

    now = [0.0]
    monkeypatch.setattr(calls.time, "perf_counter", lambda: now[0])

    def spend(seconds):
        now[0] += seconds

    class Costing(torch.autograd.Function):
        @staticmethod
        def forward(context, x, seconds):
            context.seconds = seconds
            return spend(seconds) or x.clone()

        @staticmethod
        def backward(context, gradient):
            return spend(10 * context.seconds) or gradient, None

    class Layer(torch.nn.Module):
        def __init__(self, seconds, *inner):
            super().__init__()
            self.seconds, self.inner = seconds, torch.nn.Sequential(*inner)
            self.weight = torch.nn.Parameter(torch.ones(1))

        def forward(self, x):
            return Costing.apply(self.inner(x * self.weight), self.seconds)

    class Slow(torch.optim.Optimizer):
        def step(self):
            spend(7)

    model, held = torch.nn.Sequential(Layer(1, Layer(2)), Layer(4)), []
    optimizer = Slow(model.parameters(), {})

    def forward():
        held[:] = [Costing.apply(model(torch.ones(1)), 100)]

    def call():
        which == "backward" or forward()
        held[0].backward()
        which == "step" and optimizer.step()

    found = calls.layers(model, call, forward if which == "backward" else lambda: None, lambda: None, False)
    times = {each["name"]: (each["seconds"], each["backward_s"]) for each in found["layers"] if each["name"]}
    scale = 10 if which == "backward" else 11
    assert {name: each for name, each in times.items() if each[0]} == {
        "0": (scale, 10),
        "0.inner.0": (2 * scale, 20),
        "1": (4 * scale, 40),
        **({work.OPTIMIZER: (7, 0)} if which == "step" else {}),
    }
    assert sum(each["seconds"] for each in found["layers"]) == found["whole_s"]


def test_a_training_step_has_its_three_phases(pool):
    result = raced(pool, SMALL, "fused optimizer", fixed={"pass": "step"}, explain=True)
    (pair,) = before_after.pairs(result, 0)
    assert {each.phase for each in pair.after.operators} == {"forward", "backward", "optimizer"}
    assert "_fused_adamw_" in pair.after.by_name(work.OPTIMIZER)
    assert "_fused_adamw_" not in pair.before.by_name(work.OPTIMIZER)
    assert {layer.name for layer, _ in recipes.layers(result, 0) if layer.backward_s} == set("0123")
    assert why_view.touched(result, pair)[0].startswith("`fused optimizer` changed the optimizer, ")


def test_a_candidate_is_set_beside_the_model_and_one_that_cannot_be_profiled_keeps_its_verdict(pool):
    model = (
        f"{FAKE_CLOCK}{HEAD}class Model(nn.Module):\n    def forward(self, x):\n        return spend(0.01) or x.relu()"
    )
    rewrite = (
        "class ModelNew(nn.Module):\n    def forward(self, x):\n        {}\n        return spend(0.005) or x.relu()"
    )
    refusal = "import os, sys; '_kernelrace.frameworks.torch.timeline' in sys.modules and os._exit(1)"
    candidates = [
        Candidate(name=name, source=rewrite.format(line))
        for name, line in {"sorts": "x.sort()", "shy": refusal}.items()
    ]
    file = ModelFile(name="mine", source=f"{model}\nget_inputs = lambda: [torch.randn(64)]", candidates=candidates)
    result = race(pool, model=file, threads=1, explain=True)
    points = by_variant(result)
    assert [points[name].verdict for name in ("sorts", "shy")] == ["faster", "faster"]
    assert points["shy"].profile.failure
    (pair,) = before_after.pairs(result, 0)
    assert "sort" in pair.after.by_name(work.OTHER)


def test_two_variants_of_the_playground_are_set_side_by_side(pool):
    require(pool, "torch:cpu")
    asked = comparison(on_torch("a * 2"), on_torch("torch.cat([a, a]).view(2, -1).sum(0)"))
    (found,) = summary(race(pool, comparison=asked, backends=["torch:cpu"], explain=True))["before_and_after"]
    assert (found["before"]["variant"], found["after"]["variant"]) == ("v0", "v1")
    assert {each["name"] for each in found["operators"]} >= {"mul", "cat", "sum"}
    assert sum(each["after_s"] for each in found["kinds"]) == pytest.approx(found["after"]["seconds"])
