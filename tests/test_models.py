"""Make my model faster: the file, the speed-ups, the search, and the answer."""

import codecs
import dataclasses
import json
import subprocess
import sys

import pytest

from kernels.analysis import recipes
from kernels.analysis.headline import headline
from kernels.analysis.result import Result
from kernels.common import model_source
from kernels.common.errors import Refused
from kernels.report import charts
from kernels.runner.planning import plan
from kernels.schema.records import Layer
from kernels.schema.request import ModelFile, Request
from kernels.storage import archive, store
from kernels.subjects import layers, model_files, speedups
from kernels.subjects.recipe import recipe
from tests.stand_in import MODEL as FACTS
from tests.support import FAKE_CLOCK, cli, cli_json, race

# By the fake clock, inference mode saves 2 ms of 10, channels last 3, and int8 6.
PRICED = f"""{FAKE_CLOCK}
import torch

batch_size = 2


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = torch.nn.Conv2d(3, 8, 3), torch.nn.Linear(8, 10)

    def forward(self, x):
        saved = 2 * torch.is_inference_mode_enabled() + 3 * (not self.conv.weight.is_contiguous())
        spend((10 - max(saved, 6 * (type(self.head) is not torch.nn.Linear))) / 1000)
        return self.head(self.conv(x).mean((2, 3)))


def get_inputs():
    return {{"x": torch.randn(batch_size, 3, 8, 8)}}
"""
HEAD = "import torch\nfrom torch import nn\n"


def of_source(source, **fields):
    return Request(model=ModelFile(name="mine", source=source), **fields)


def raced(pool, source, *variants, **fields):
    """On one thread, since two wait so long for each other on a busy machine that a recipe is dropped as slow."""
    return race(pool, model=ModelFile(name="mine", source=source), variants=list(variants), **{"threads": 1, **fields})


def by_variant(result):
    return {point.line.variant: point for point in result.points}


def test_the_numbers_at_the_top_are_axes_and_what_is_derived_from_them_follows():
    source = "é = 'é'; a, b = 2, 2**4\nc = d = 3\nrate: float = 1e-3\n_own = 1\nflag = True\ntotal = a * b + c + d\n"
    assert model_source.axes_of(source) == {"a": 2, "b": 16, "c": 3, "d": 3, "rate": 0.001}
    exec(model_source.at(source, {"a": 5, "d": 100}), names := {})
    assert names["total"] == 5 * 16 + 3 + 100
    assert model_source.axes_of("huge = 9**9**9\nzero = 1 // 0") == {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_model_file_is_read_as_people_save_it(encoding, ending):
    assert model_files.read_model(f"# é{ending}n = 1{ending}".encode(encoding), "a.py").source == "# é\nn = 1\n"


def test_a_file_in_another_encoding_must_name_it():
    assert "é" in model_files.read_model(codecs.encode("# coding: latin-1\nname = 'é'", "latin-1"), "a.py").source
    with pytest.raises(Refused, match="Save it as UTF-8"):
        model_files.read_model(codecs.encode("name = 'é'", "latin-1"), "a.py")


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("def get_inputs(): ...", "defines no Model"),
        ("class ModelNew: ...", "It has ModelNew"),
        ("class Model: ...", "defines no get_inputs"),
        ("n = 1\nclass Model(:\n", r"Line 2 of the model \(class Model\(:\)"),
    ],
)
def test_a_file_that_is_no_model_is_refused_with_the_cause(source, told):
    with pytest.raises(Refused, match=told):
        plan.complete(of_source(source))


def test_a_hub_name_stays_a_name_and_its_repositorys_code_is_never_trusted():
    source = model_files.from_hub(" https://huggingface.co/distilbert/distilgpt2/ ").source
    assert '"distilbert/distilgpt2"' in source
    assert source.count("from_pretrained(") == source.count("trust_remote_code=False") == 2
    for typed in ('a"; import os; "', "../secret", "a/b/c", ""):
        with pytest.raises(Refused, match="no model's name"):
            model_files.from_hub(typed)


@pytest.mark.parametrize(
    ("variant", "changes", "told"),
    [
        ("folded batch norm", {"is_training": True}, "for inference"),
        ("channels last", {"kinds": ["Linear"]}, "no Conv2d"),
        ("bfloat16", {"native_dtypes": []}, "no fast bfloat16"),
        ("CUDA graphs", {}, "for a CUDA card"),
        ("ONNX Runtime", {"packages": []}, "pip install onnxruntime onnxscript"),
        ("1 thread", {"threads": 1}, "no more threads"),
    ],
)
def test_a_speed_up_that_does_not_apply_says_why(variant, changes, told):
    assert told in speedups.why_not(speedups.offered(2)[variant], dataclasses.replace(FACTS, **changes))


def test_every_recipe_for_a_cpu_runs_as_plain_python_and_leaves_the_model_as_it_was(tmp_path):
    # torch.compile takes a minute. The benchmark runs it, and the next test that its recipes are Python.
    offered = speedups.offered(2)
    tried = {
        name: [each] for name, each in offered.items() if not speedups.why_not(each, FACTS) and each.group != "engine"
    }
    tried["together"] = [offered[name] for name in ("folded batch norm", "channels last", "int8", "inference mode")]
    script = """
import json, sys, torch
exec(open(sys.argv[1]).read())
model, (x,) = Model(*get_init_inputs()).eval(), get_inputs()
errors = {}
with torch.no_grad():
    expected = model(x)
    for name, code in json.load(sys.stdin).items():
        exec(code, names := {})
        errors[name] = float((names["speed_up"](model)(x) - expected).norm() / expected.norm())
    assert model.stem[0].weight.is_contiguous() and torch.allclose(model(x), expected, atol=1e-6)
print(json.dumps(errors))
"""
    source = model_files.example("A small CNN").source
    (tmp_path / "m.py").write_text(model_source.at(source, {"image_size": 8, "channels": 4}))
    codes = json.dumps({name: recipe(steps, FACTS) for name, steps in tried.items()})
    done = subprocess.run(
        [sys.executable, "-I", "-c", script, "m.py"], input=codes, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    errors = json.loads(done.stdout.splitlines()[-1])
    assert len(errors) > 10
    for name, error in errors.items():
        assert error < (0.05 if any(step.is_lossy for step in tried[name]) else 1e-5), name


def test_every_recipe_is_python_that_names_nothing_of_ours():
    for step in speedups.offered(8).values():
        code = recipe([step], dataclasses.replace(FACTS, device="cuda"))
        assert "speed_up" in compile(code, step.name, "exec").co_names
        assert not any(word in code for word in ("kernelrace", "from kernels", "DEVICE"))


def test_a_search_combines_confirms_and_is_an_ordinary_run(tmp_path):
    (path := tmp_path / "priced.py").write_text(PRICED)
    tried = [f"--variant={name}" for name in ("inference mode", "channels last", "int8", "CUDA graphs")]
    told = cli_json("run", path, *tried, "--set=batch_size=3", "--budget=0.05")
    exact, rough = told["recipes"]
    assert (exact["steps"], exact["exact"]) == (["channels last", "inference mode"], True)
    assert exact["ratio_ci"][0] <= exact["ratio"] == pytest.approx(0.5, rel=0.02)
    assert exact["params"] == {"batch_size": 3, "pass": "forward"}
    assert exact["pays_after_calls"] == pytest.approx(exact["setup_s"] / 0.005, abs=1, rel=0.05)
    assert ("int8" in rough["steps"], rough["exact"]) == (True, False)
    assert rough["error"] > 1e-4
    assert 0.99 < rough["cosine"] < 1
    points = {point["variant"]: point for point in told["points"]}
    assert points["channels last + inference mode"]["own_worker"]
    assert (points["CUDA graphs"]["outcome"], points["CUDA graphs"]["reason"]) == (
        "unsupported",
        "It is for a CUDA card.",
    )
    assert (
        told["headline"].startswith("The best recipe makes it 2")
        or "`channels last + inference mode`" in told["headline"]
    )

    for kind in ("markdown", "html"):
        assert "torch.channels_last" in cli("export", "latest", f"--format={kind}", "--output=-").stdout
    imported, _ = archive.import_run(cli("export", "latest", "--format=json", "--output=-").stdout.encode())
    assert [each.as_json() for each in recipes.recipes(Result(imported.read()))] == told["recipes"]


def test_nothing_beats_it_is_an_answer_and_the_best_is_charted_against_a_swept_axis(pool):
    source = PRICED.replace("2 * torch.is_inference", "2 * (batch_size > 4) * torch.is_inference")
    result = raced(pool, source, "inference mode", sweep={"batch_size": [1, 8]})
    assert [recipe.point.params["batch_size"] for recipe in recipes.recipes(result)] == [8]
    assert "at batch_size = 8" in headline(result)
    lines = {trace.get("name"): trace for trace in charts.views(result)["Speed-up"](1)["data"]}
    assert lines["inference mode"]["y"] == pytest.approx([1, 1.25], rel=0.02)
    lines = {trace.get("name"): trace for trace in charts.views(result)["Samples/s"](1)["data"]}
    written = [point.params["batch_size"] / point.timing.value for point in result.timed if not point.entrant]
    assert lines["as written"]["y"] == pytest.approx(written)
    assert lines["inference mode"]["y"] == pytest.approx([written[0], 1.25 * written[1]], rel=0.02)
    assert headline(raced(pool, source, "inference mode")) == "Nothing beats it as written."


def test_an_operator_that_onnx_lacks_is_named_at_the_users_line(pool):
    source = (
        f"{HEAD}\nclass Model(nn.Module):\n    def forward(self, x):\n        return torch.linalg.eigvalsh(x @ x.T)\n"
    )
    result = raced(pool, f"{source}def get_inputs():\n    return [torch.randn(8, 8)]", "ONNX Runtime")
    reason = by_variant(result)["ONNX Runtime"].reason
    assert "of model (return torch.linalg.eigvalsh(x @ x.T))" in reason
    assert "It cannot be exported to ONNX. No ONNX function found for" in reason


def test_a_speed_up_that_changes_the_answer_or_fails_is_no_recipe_and_stops_nothing(pool):
    changed = "assert type(self.head) is torch.nn.Linear\n        return torch.is_inference_mode_enabled() + self.head("
    result = raced(pool, PRICED.replace("return self.head(", changed), "inference mode", "int8", "channels last")
    assert {name: point.outcome for name, point in by_variant(result).items()} == {
        "as written": "ok",
        "channels last": "ok",
        "inference mode": "wrong",
        "int8": "error",
    }
    assert [recipe.point.line.variant for recipe in recipes.recipes(result)] == ["channels last"]


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("Model = lambda: nn.Linear(4, 4)\nget_inputs = lambda: [torch.ones(1)[5]]", "line 4"),
        ("class Model(nn.Module):\n    def forward(self): return 1 / 0\nget_inputs = list", "line 4"),
        ("Model = dict\nget_inputs = list", "must give a torch.nn.Module"),
    ],
)
def test_a_model_that_raises_gets_the_cause_and_its_line(tmp_path, body, told):
    (path := tmp_path / "broken.py").write_text(HEAD + body)
    done = cli("run", path, "--json", "--explain")
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["recipes"], shown["headline"]) == (1, [], "The model failed as written.")
    assert told in shown["points"][0]["reason"]


def test_a_recipe_of_a_model_that_changes_its_input_gets_that_input_as_drawn_in_every_call(pool):
    body = """
import functools, time
slow_start = functools.cache(lambda is_recipe: time.sleep(0.5 * is_recipe))
class Model(nn.Module):
    def forward(self, x):
        assert x.max() < 1
        slow_start(torch.is_inference_mode_enabled())  # A slow first call is followed by a second.
        return x.add_(1) * 2
get_inputs = lambda: [torch.rand(8)]
"""
    assert [(each.outcome, each.reason) for each in raced(pool, HEAD + body, "inference mode").points] == [
        ("ok", None)
    ] * 2


def test_the_model_alone_can_be_explained(pool):
    result = raced(pool, PRICED, "as written", explain=True)
    assert [layer.kind for layer, _ in recipes.layers(result, 0)].count("Conv2d") == 1


def test_training_with_dropout_buffers_and_tied_weights_is_checked(pool):
    body = """
def Model():
    words, head = nn.Embedding(20, 8), nn.Linear(8, 20)
    head.weight = words.weight
    return nn.Sequential(words, nn.Dropout(0.5), nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), head)
get_inputs = lambda: [torch.randint(20, (4, 2, 3))]
"""
    points = by_variant(raced(pool, HEAD + body, "channels last", "inference mode", fixed={"pass": "both"}))
    assert (points["channels last"].outcome, points["channels last"].check) == ("ok", "passed")
    assert points["inference mode"].reason == "It is for inference."


def test_a_hugging_face_model_is_checked_with_the_cache_in_its_output_and_in_its_input(pool):
    body = """
import transformers
def Model():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=50, n_positions=16, n_embd=8, n_layer=1, n_head=2)
    return transformers.GPT2LMHeadModel(config)
def get_inputs():
    with torch.no_grad():
        cache = Model().eval()(torch.randint(50, (1, 5)), use_cache=True).past_key_values
    return {"input_ids": torch.randint(50, (1, 1)), "past_key_values": cache}
"""
    # With 16 positions, a cache that grew with every call would soon raise.
    points = by_variant(raced(pool, HEAD + body, "inference mode"))
    assert [(point.outcome, point.reason) for point in points.values()] == [("ok", None)] * 2
    assert points["inference mode"].check == "passed"


def test_the_layers_have_their_real_shapes_and_shares_that_sum_to_one(tmp_path):
    (path := tmp_path / "transformer.py").write_text(model_files.example("A small transformer").source)
    told = cli_json("run", path, "--variant=unfused attention", "--set=tokens=32", "--explain", "--budget=0.01")
    found = {layer["name"]: layer for layer in told["layers"]}
    assert sum(layer["share"] for layer in told["layers"]) == pytest.approx(1)
    assert (found["1.mlp.2"]["kind"], found["1.mlp.2"]["shapes"], found["1.mlp.2"]["calls"]) == (
        "Linear",
        [[4, 32, 512]],
        1,
    )
    assert told["layers"][-1]["name"] == "the rest"
    result = Result(store.named("latest").read())
    assert recipes.as_written(result, 0).profile.flops >= 2 * 4 * 32 * (2 * 12 * 128**2 + 128 * 1000)

    # A layer of the user's own opens with the inputs that it had, and the exported script runs too.
    block = next(layer for layer, _ in recipes.layers(result, 0) if layer.kind == "Block")
    exec(layers.as_comparison(block, result.request.model, result.cases[0], "float32").inputs, names := {})
    assert names["layer"](*names["args"]).shape == (4, 32, 128)
    assert cli("export", "latest", "--format=script", f"--output={tmp_path / 'race.py'}").returncode == 0
    done = subprocess.run([sys.executable, "race.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "unfused attention" in done.stdout


@pytest.mark.parametrize(
    ("definition", "shape", "experiment", "sizes"),
    [
        ("Linear(in_features=8, out_features=3, bias=True)", [2, 5, 8], "matmul", {"m": 10, "k": 8, "n": 3}),
        ("LayerNorm((8,), eps=1e-05)", [2, 5, 8], "norm", {"tokens": 10, "width": 8, "kind": "layer"}),
        ("Embedding(50, 8)", [2, 5], "lookup", {"tokens": 10, "rows": 50, "width": 8}),
        ("Conv2d(4, 4, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1))", [2, 4, 9, 9], "conv", {"side": 9}),
        ("Conv2d(3, 4, kernel_size=(3, 3), stride=(2, 2))", [2, 3, 9, 9], None, {}),
        ("Linear(out_features=print('run'))", [2, 8], None, {}),
    ],
)
def test_a_layer_opens_in_the_experiment_that_computes_the_same(definition, shape, experiment, sizes):
    kind = definition.partition("(")[0]
    layer = Layer(name="it", kind=kind, shapes=[shape], calls=1, seconds=1, definition=f"torch.nn.{definition}")
    request = layers.as_experiment(layer, {"pass": "forward"}, "float32")
    assert (request and request.experiment) == experiment
    assert not request or plan.complete(request).grid().cases[0].items() >= sizes.items()


def test_speed_up_takes_a_module_with_ready_made_arguments_and_leaves_it_as_it_is():
    import torch

    import kernelrace

    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4))
    result = kernelrace.speed_up(model, torch.randn(2, 3, 8, 8), variant="folded batch norm", budget=0.01)
    assert list(result.frame.outcome) == ["ok", "ok"]
    assert result.recipes == cli_json("show", result.run)["recipes"]
    assert (model.training, int(model[1].num_batches_tracked)) == (True, 0)
    with pytest.raises(Exception, match="Use race for functions"):
        kernelrace.speed_up(torch.relu, torch.ones(1))
