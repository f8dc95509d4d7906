"""Comparisons that bring other libraries: their caches, threads, memory and packages."""

import os

import numpy as np
import pytest

import kernelrace
from kernels.analysis.why import why
from tests.support import cli, comparison, comparison_file, on_torch, outcomes, race, steady_headline

GPT = """
import torch, transformers
config = transformers.GPT2Config(vocab_size=50, n_positions=16, n_embd=8, n_layer=1, n_head=2)
model = transformers.GPT2LMHeadModel(config).eval()
ids = torch.randint(50, (1, 5))
with torch.no_grad():
    kv = model(ids, use_cache=True).past_key_values
token = ids[:, -1:].clone()
"""
SESSION = """
import onnx, onnxruntime
from onnx import helper
x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [n]) for name in "xy")
graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "neg", [x], [y])
made = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
session = onnxruntime.InferenceSession(made.SerializeToString())
"""


def test_a_cache_is_compared_as_a_result_and_does_not_grow_as_an_input(pool):
    step = "model(token, past_key_values=kv)"
    spoiled = f"out = {step}\nout.past_key_values.layers[0].keys[..., -1, :] = 9\nout"
    asked = comparison(*map(on_torch, (step, step, spoiled)), inputs=GPT, axes={"pass": ["forward"]})
    # The model has 16 positions, so a cache that grew with every call would soon raise.
    assert outcomes(race(pool, comparison=asked, budget=0.1, stop_early=False)) == ["ok", "ok", "wrong"]


def test_the_memory_of_onnx_runtime_is_unknown(pool):
    onnx = {"setup": SESSION, "code": "session.run(None, {'x': a})[0]"}
    result = race(pool, comparison=comparison("-a", onnx, axes={"n": [10_000]}))
    assert [point.measured.peak_bytes for point in result.timed] == [pytest.approx(40_000, rel=0.1), None]


def test_a_variant_that_uses_more_cores_than_it_was_given_is_doubted(pool):
    if os.cpu_count() < 2:
        pytest.skip("It needs two cores.")
    # Other tests hold the second core, so a stand-in says what two busy threads would read.
    greedy = """
import sys
cores = sys.modules["_kernelrace.worker.timing.cores"]
cores._busy_cores = eval(compile("lambda work: 2.0", cores.__file__, "eval"))
"""
    variants = ("a + 1", {"setup": greedy, "code": "a + 1", "isolate": True})
    result = race(pool, comparison=comparison(*variants), threads=1)
    assert [point.measured.facts.cores_used for point in result.timed] == [None, 2]
    assert "`v1` uses more cores" in steady_headline(result)


def test_the_flops_of_torch_code_are_counted(pool):
    asked = comparison(on_torch("a @ a"), inputs="a = rng.random((n, n))", axes={"n": [512]})
    result = race(pool, comparison=asked, explain=True)
    assert result.timed[0].profile.flops == 2 * 512**3
    assert "memory" not in why(result, 0)


def test_a_setup_is_made_untimed_where_its_function_runs():
    def opened(n):
        import threading

        return threading.Lock(), np.full(n, 2, np.float32)  # A lock cannot be sent.

    forms = {"plain": lambda x: 2 * x, "prepared": lambda made, x: made[1] * x}
    result = kernelrace.race(forms, lambda n: np.arange(n, dtype="f"), {"n": [8, 16]}, setup={"prepared": opened})
    assert list(result.frame.outcome) == ["ok"] * 4


def test_a_package_that_pip_put_on_the_path_is_not_among_the_users_own_modules(tmp_path):
    site = tmp_path / "site"
    (site / "theirs-1.dist-info").mkdir(parents=True)
    (site / "theirs-1.dist-info" / "RECORD").write_text("theirs.py,,\n")
    for name in ("theirs", "mine"):
        (site / f"{name}.py").write_text("one = 1\n")
    path = comparison_file(tmp_path, {"setup": "import mine, theirs", "code": "a * mine.one * theirs.one"})
    told = cli("run", path, "--json", env=os.environ | {"PYTHONPATH": str(site)}).stdout
    assert ("mine.py" in told, "theirs.py" in told) == (True, False)
