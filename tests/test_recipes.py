"""A recipe's text, pasted into a plain program, and the check that it gets."""

import dataclasses
import json
import subprocess
import sys

import pytest

from kernels.analysis import recipes
from kernels.report import script
from kernels.runner.processes.handle import _environment
from kernels.runner.searches.recipes import combinations
from kernels.schema.backend import Backend
from kernels.schema.request import Candidate, Line, ModelFile
from kernels.subjects import speedups
from kernels.subjects.recipe import recipe
from kernels.worker.timing.heap import glibc
from tests.stand_in import MODEL as FACTS
from tests.support import race
from tests.test_models import HEAD, by_variant, raced

OFFERED = speedups.offered(2)
ONE_BLOCK_TWICE = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4)
    def forward(self, before, after):
        return self.norm(self.conv(after)) - self.norm(self.conv(before))
get_inputs = lambda: [torch.randn(2, 4, 6, 6), torch.randn(2, 4, 6, 6)]
"""


def text(*names, **changes):
    return recipe([OFFERED[name] for name in names], dataclasses.replace(FACTS, **changes))


def pasted(model, *names, **changes):
    exec(text(*names, **changes), names := {})
    return names["speed_up"](model)


@pytest.mark.parametrize("ending", ["", "only = Model()\nModel = lambda: only"])
def test_a_fold_that_only_fresh_statistics_hide_is_wrong(pool, ending):
    points = by_variant(raced(pool, HEAD + ONE_BLOCK_TWICE + ending, "folded batch norm", "channels last"))
    assert (points["folded batch norm"].outcome, points["channels last"].outcome) == ("wrong", "ok")
    assert "running statistics" in points["folded batch norm"].reason


def test_a_recipe_that_differs_only_on_other_values_is_wrong(pool):
    body = """
class Model(nn.Module):
    def forward(self, x):
        return x * 2 if torch.is_inference_mode_enabled() else x.relu() * 2
get_inputs = lambda: [torch.rand(64)]
"""
    result = raced(pool, HEAD + body, "inference mode")
    assert "negated" in by_variant(result)["inference mode"].reason
    assert recipes.recipes(result) == []


def test_a_model_with_state_keeps_working_beside_inference_mode(pool):
    body = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.hidden = nn.Linear(4, 4), torch.zeros(2, 4)
    def forward(self, x, start):
        self.hidden.copy_(start)
        self.hidden = self.layer(x + self.hidden)
        return self.hidden + 1
get_inputs = lambda: [torch.randn(2, 4), torch.randn(2, 4)]
"""
    assert [point.outcome for point in raced(pool, HEAD + body, "inference mode").points] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("layers", "folded"),
    [
        ("nn.LazyConv2d(4, 1), nn.LazyBatchNorm2d()", "ok"),
        ("locked(nn.Conv2d(3, 4, 1)), nn.BatchNorm2d(4)", "unsupported"),
    ],
)
def test_a_model_that_is_lazy_or_cannot_be_copied_still_gets_recipes(pool, layers, folded):
    body = f"""
def locked(layer):
    layer.lock = __import__("threading").Lock()
    return layer
Model, get_inputs = lambda: nn.Sequential({layers}), lambda: [torch.randn(2, 3, 4, 4)]
"""
    points = by_variant(raced(pool, HEAD + body, "folded batch norm", "1 thread", threads=2))
    assert (points["1 thread"].check, points["folded batch norm"].outcome) == ("passed", folded)


@pytest.mark.parametrize(("in_the_model", "outcome"), [(False, "wrong"), (True, "ok")])
def test_a_result_that_the_next_call_writes_over_is_wrong_unless_the_models_is_too(pool, in_the_model, outcome):
    kept = "    out = torch.empty(64)\n    def forward(self, x): return torch.mul(x, 2, out=self.out)\n"
    forward = kept if in_the_model else "    def forward(self, x): return x * 2\n"
    source = f"{HEAD}class Model(nn.Module):\n{forward}get_inputs = lambda: [torch.randn(64)]"
    candidate = Candidate(name="kept", source=f"class ModelNew(nn.Module):\n{kept}")
    point = race(pool, model=ModelFile(name="mine", source=source, candidates=[candidate])).points[1]
    assert point.outcome == outcome
    assert in_the_model or "writes over the result" in point.reason


@pytest.mark.parametrize("name", ["inference mode", "channels last", "bfloat16", "int8", "unfused attention"])
@pytest.mark.filterwarnings("ignore")
def test_a_recipe_returns_a_module_and_leaves_the_users_alone(name):
    import torch

    layers = torch.nn.utils.weight_norm(torch.nn.Conv2d(3, 4, 3)), torch.nn.Flatten(), torch.nn.Linear(16, 2)
    model, x = torch.nn.Sequential(*layers).eval(), torch.randn(2, 3, 4, 4)
    expected, state = model(x), {key: each.clone() for key, each in model.state_dict().items()}
    fast = pasted(model, name, kinds=["tensor attributes"]).eval()
    assert torch.allclose(fast(x), expected, atol=0.05)
    assert "forward" not in vars(model)
    assert not model[0].weight.is_inference()
    for key, each in model.state_dict().items():
        assert (each.dtype, each.stride()) == (state[key].dtype, state[key].stride())
        assert torch.equal(each, state[key])


def test_a_recipe_for_training_trains_the_users_weights_and_leaves_their_forward_alone():
    import torch

    model = torch.nn.Linear(4, 4)
    pasted(model, "autocast to bfloat16", is_training=True)(torch.ones(4)).sum().backward()
    assert (model.weight.grad.tolist(), "forward" in vars(model)) == ([[1] * 4] * 4, False)


def test_half_precision_keeps_rotary_frequencies_so_its_error_does_not_grow_with_the_length():
    import torch

    from kernels.frameworks.torch import tracing

    class Rotary(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("frequencies", 1e4 ** -torch.linspace(0, 1, 8))
            self.project, self.norm = torch.nn.Linear(8, 8), torch.nn.LayerNorm(8)

        def forward(self, x):
            return self.project(self.norm(x * torch.outer(torch.arange(len(x)), self.frequencies).cos()))

    torch.manual_seed(0)
    model, x = Rotary().eval(), torch.randn(4000, 8)
    trace = tracing.Trace(model)
    trace.follow(lambda: model(x))
    fast = pasted(model, "bfloat16", kinds=trace.kinds())
    assert (fast.project.weight.dtype, fast.frequencies.dtype) == (torch.bfloat16, torch.float32)
    assert (fast(x) - model(x))[-100:].norm() < 0.02 * model(x)[-100:].norm()


def test_the_onnx_recipe_takes_new_shapes_without_new_exports_and_follows_an_if_on_a_shape(tmp_path):
    program = f"""
{text("ONNX Runtime")}
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)
    def forward(self, x):
        return {{"y": self.layer(x) * (2 if x.shape[0] > 50 else 1)}}

exports, export, counts = [], set_up_for, []
set_up_for = lambda *arguments: exports.append(0) or export(*arguments)
model = Model().eval()
fast = speed_up(model)
for rows in (1, 5, 9, 3, 1, 30, 60, 70, 7):
    x = torch.randn(rows, 4)
    assert torch.allclose(fast(x)["y"], model(x)["y"], atol=1e-5), rows
    counts.append(len(exports))
print(counts)
"""
    done = subprocess.run([sys.executable, "-I", "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == [1, 2, 2, 2, 2, 2, 3, 3, 3]


@pytest.mark.parametrize("name", [name for name, step in OFFERED.items() if name.startswith("torch.compile")])
def test_every_compile_for_training_draws_the_dropout_of_eager_mode_and_only_the_static_one_fixes_shapes(
    name, monkeypatch
):
    import torch

    assert ("dynamic=False" in text(name)) == (name == "torch.compile, static")
    if name not in ("torch.compile, frozen", "torch.compile, with the loss"):
        asked = {}
        monkeypatch.setattr(torch, "compile", lambda forward, **options: asked.update(options) or forward)
        pasted(torch.nn.Dropout(), name, is_training=True, kinds=["dropout"])
        assert (asked["options"]["fallback_random"], asked.get("mode")) == (True, None)
        assert asked["options"].get("triton.cudagraphs", False) == (name.endswith(("overhead", "autotune")))


@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune"])
@pytest.mark.parametrize("is_training", [False, True])
def test_a_compile_with_cuda_graphs_copies_the_result_that_its_next_replay_would_write_over(
    mode, is_training, monkeypatch
):
    import torch

    out = torch.empty(2)
    monkeypatch.setattr(torch, "compile", lambda forward, **_: lambda x: out.copy_(forward(x)))
    fast = pasted(torch.nn.ReLU(), f"torch.compile, {mode}", is_training=is_training)
    assert [each.tolist() for each in [fast(torch.ones(2)), fast(torch.zeros(2))]] == [[1, 1], [0, 0]]


def test_int8_chooses_an_engine_only_where_torch_has_set_none():
    assert "qnnpack" in text("int8", packages=["no int8 engine"])
    assert "qnnpack" not in text("int8")


def test_channels_last_is_tried_with_half_precision_though_neither_helps_alone():
    right = [OFFERED[name] for name in ("torch.compile", "float16", "channels last")]
    assert combinations(right, {"torch.compile"}, {"torch.compile", "channels last"}) == [
        {"channels last", "float16"},
        {"channels last", "float16", "torch.compile"},
    ]


def test_a_recipe_has_one_kind_of_cache():
    names = "static cache, compiled", "static cache", "cache", "inference mode"
    assert combinations([OFFERED[name] for name in names], names, names) == [{names[0], names[3]}]


def test_the_best_static_steps_are_combined_and_so_are_the_best_general_ones():
    names = "torch.compile, static", "torch.compile", "inference mode"
    assert combinations([OFFERED[name] for name in names], names, names) == [{names[0], names[2]}, set(names[1:])]


def test_a_model_runs_under_torchs_own_defaults(pool):
    body = """
import os
assert torch.backends.cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32
assert "TORCHINDUCTOR_COMPILE_THREADS" not in os.environ
Model, get_inputs = nn.ReLU, lambda: [torch.randn(4)]
"""
    assert [(point.outcome, point.reason) for point in raced(pool, HEAD + body, "as written").points] == [("ok", None)]
    fair = _environment(Backend("torch:cpu"), Backend("torch:cpu").worker_setup(1))
    assert (fair["TORCHINDUCTOR_COMPILE_THREADS"], fair["TRITON_F32_DEFAULT"]) == ("1", "ieee")


@pytest.mark.skipif(not glibc, reason="Only glibc has these settings.")
def test_a_model_keeps_its_temporaries_in_the_new_processes_of_a_final(pool):
    body = """
class Model(nn.Module):
    def forward(self, x):
        return sum(each.sum() for each in [x.repeat(2**20) for _ in range(40)])
get_inputs = lambda: [torch.rand(1)]
"""
    for point in raced(pool, HEAD + body, "inference mode", threads=1).points:
        assert min(sample.faults[0] / sample.calls for sample in point.measured.samples) < 1000


def test_a_models_script_leaves_tf32_as_torch_has_it():
    line = Line("TF32", Backend("torch:cuda"))
    assert "NVIDIA_TF32_OVERRIDE" not in script._environment(line, 1, False, own_defaults=True)
    assert script._environment(line, 1, False, own_defaults=False)["NVIDIA_TF32_OVERRIDE"] == "0"


def test_only_a_model_with_cudnns_layers_is_checked_at_tf32_and_only_a_graphs_pool_is_set_aside(monkeypatch):
    import torch

    from kernels.frameworks.torch import models

    layers = torch.nn.Linear(1, 1), torch.nn.Conv1d(1, 1, 1), torch.nn.GRU(1, 1)
    assert list(map(models.uses_tf32, layers)) == [False, True, True]
    segments = [{"total_size": 8, "segment_pool_id": (0, 0)}, {"total_size": 2, "segment_pool_id": (0, 1)}]
    monkeypatch.setattr(torch.cuda, "memory_snapshot", lambda: segments)
    assert models.graph_pool_bytes() == 2
