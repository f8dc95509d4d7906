"""People's modules, data, tensors and results work as they are."""

import hashlib

import numpy as np
import pytest

from kernels.analysis.compare import Compared
from kernels.report.summary import summary
from tests.support import cli_json, comparison, comparison_file, on_torch, outcomes, race, reasons


def test_modules_and_data_are_found_beside_the_file_and_the_modules_are_recorded(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "ops.py").write_text(
        "def twice(x):\n    return x + x\n\ndef broken(x):\n    return x.nothing\n"
    )
    (tmp_path / "random.py").write_text("raise ImportError('this must not hide the standard library')")
    np.save(tmp_path / "data.npy", np.arange(6.0))
    setup = "import colorsys\nfrom package import ops"
    variants = "a * 2", {"setup": setup, "code": "ops.twice(a)"}, {"setup": setup, "code": "ops.broken(a)"}
    run = cli_json("run", comparison_file(tmp_path, *variants, inputs="a = np.load('data.npy')"), "--budget=0.01")
    assert [point["outcome"] for point in run["points"]] == ["ok", "ok", "error"]
    assert run["points"][2]["reason"].startswith("In line 5 of ops.py (return x.nothing)")
    assert run["modules"] == {
        "package/ops.py": hashlib.sha256((tmp_path / "package" / "ops.py").read_bytes()).hexdigest()
    }
    assert not list(tmp_path.rglob("__pycache__"))


def test_an_edited_module_is_a_difference_between_two_runs(pool, tmp_path):
    results = []
    for body in ("x + x", "x * 2"):
        (tmp_path / "ops.py").write_text(f"def twice(x): return {body}")
        results.append(
            race(pool, comparison=comparison({"setup": "import ops", "code": "ops.twice(a)"}), folder=str(tmp_path))
        )
    assert ("code", "as it was", "changed in ops.py") in Compared(*results).differences


def test_tensors_and_modules_made_in_torch_are_cast_and_equal_in_every_worker(pool):
    inputs = """
import collections, torch
x = torch.randn(4, n, dtype=torch.float16).T
w = torch.randn(4, requires_grad=True)
pair = collections.namedtuple("Pair", "left right")(x, rng.random(3))
layer = torch.nn.Linear(4, 4)
weight = layer.weight.detach().clone()
masks = [rng.random(3)]
"""
    holds = """
assert x.dtype == layer.weight.dtype == pair.right.dtype == torch.float64 and x.stride() == (1, n)
assert w.requires_grad and device == "cpu" and type(masks[0]) is np.ndarray
layer.bias.data.zero_()
"""
    variants = on_torch("layer(x)", holds), "x @ weight.T", on_torch("layer(x)")
    result = race(pool, comparison=comparison(*variants, inputs=inputs, host=["masks"]), dtype="float64")
    assert outcomes(result) == ["ok", "ok", "wrong"], "The third has its own layer, with its bias."


def test_sparse_results_too_large_to_fill_in_and_dicts_in_any_order_are_compared(pool):
    inputs = "import scipy.sparse\nrows = rng.permutation(10**6)[:n]\nvalues = rng.random(n)"
    in_torch = "torch.sparse_coo_tensor(torch.stack([rows, rows]), values, (10**6, 10**6))"
    in_scipy = "scipy.sparse.csr_array((values * {}, (rows, rows)), (10**6, 10**6))"
    variants = [
        on_torch(f"{{'matrix': {in_torch}, 'top': values.max(0), 'nothing': None}}"),
        f"{{'top': (values.max(), values.argmax()), 'matrix': {in_scipy.format(1)}}}",
        f"{{'top': (values.max(), values.argmax()), 'matrix': {in_scipy.format(1.5)}}}",
    ]
    result = race(pool, comparison=comparison(*variants, inputs=inputs))
    assert outcomes(result) == ["ok", "ok", "wrong"]
    assert result.points[2].reason.startswith("In result['matrix'], 100 of 100 values differ")


def test_data_is_labelled_with_its_true_dtype(pool):
    inputs = """
a = {"complex": rng.random(n) + 1j, "bool": rng.random(n) > 0.5, "bytes": rng.integers(0, 255, n, np.uint8)}[kind]
"""
    written = comparison(
        "a[::-1].copy()",
        "a[::-1].conj().astype(a.dtype)",
        inputs=inputs,
        axes={"kind": ["complex", "bool", "bytes"], "n": [50]},
    )
    result = race(pool, comparison=written)
    assert outcomes(result) == ["ok", "wrong", "ok", "ok", "ok", "ok"]
    assert [point["dtype"] for point in summary(result)["points"][::2]] == ["complex64", "bool", "uint8"]
    assert "float32" not in result.what_ran()
    assert summary(race(pool, comparison=written, fixed={"kind": "complex"}, dtype="float64"))["dtype"] == "complex128"


def test_a_name_under_host_that_the_inputs_lack_is_named(pool):
    (reason,) = reasons(race(pool, comparison=comparison("a", host=["b"])))
    assert "host names 'b', which the inputs do not define" in reason


def test_sparse_inputs_are_cast_like_arrays(pool):
    inputs = "import torch, scipy.sparse\nx = rng.random((n, 2))\n"
    inputs += "s = torch.eye(n).to_sparse()\nc = scipy.sparse.eye(n, dtype='f').tocsr()"
    variants = on_torch("-(s @ x)"), "assert c.dtype == x.dtype\n-(c @ x)"
    assert reasons(race(pool, comparison=comparison(*variants, inputs=inputs), dtype="float64")) == [None, None]


@pytest.mark.parametrize(
    "holder",
    [
        "dataclasses.make_dataclass('Batch', ['x'], frozen=True)",
        "dataclasses.make_dataclass('Batch', ['x'], slots=True)",
        "lambda x: types.SimpleNamespace(x=x)",
        "type('Batch', (), {'__init__': lambda self, x: setattr(self, 'x', x)})",
    ],
)
def test_what_a_dataclass_or_another_object_holds_is_cast_like_any_input(pool, holder):
    inputs = f"import dataclasses, types, torch\nb = ({holder})([torch.randn(n), rng.random(n, 'f')])"
    code = "assert b.x[0].element_size() == b.x[1].itemsize == 8\nb.x[0] * 2"
    result = race(pool, comparison=comparison(on_torch(code), on_torch(code), inputs=inputs), dtype="float64")
    assert reasons(result) == [None, None]
