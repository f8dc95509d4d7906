"""kernelrace.race, as a script and a notebook call it."""

import os
import re
import signal
import subprocess
import sys
import threading

import nbformat
import numpy as np
import psutil
import pytest
import torch
from nbclient import NotebookClient

import kernelrace
from kernels.common.errors import Refused
from kernels.report.exports import export
from kernels.runner.dashboard.launcher import Launcher
from kernels.storage import store
from tests.support import ROOT, environment, restore_ctrl_c, wait_for


def race(*arguments, **options):
    return kernelrace.race(*arguments, **{"budget": 0.01, **options})


def doubled(x):
    return x + x


def test_functions_lambdas_and_closures_give_a_frame_a_figure_and_a_stored_run(home):
    factor, lock = 2, threading.Lock()
    functions = {
        "sum": doubled,
        "closure": lambda x: x * factor,
        "off": lambda x: x * 3,
        "locked": lambda x: lock and x + x,
    }
    result = race(functions, lambda n, k: np.random.default_rng(0).random((n, k)), {"n": np.array([8, 64]), "k": 3})
    assert result.frame["outcome"].tolist() == ["ok", "ok", "wrong", "error"] * 2
    assert set(result.frame[["backend", "dtype", "k"]].itertuples(index=False)) == {("numpy:cpu", "float64", 3)}
    assert re.fullmatch(
        r"It cannot be sent to another process: .*lock.*\. Make that object in a function under setup\.",
        result.frame["reason"][3],
    )
    assert "off" in result.headline
    assert {trace.name for trace in result.figure("latency").data} >= {"NumPy sum", "NumPy closure"}
    assert kernelrace.load(result.run).frame.equals(kernelrace.load("latest").frame)
    run = store.folder(result.run).read()
    assert run.header.sources[0].code == "def doubled(x):\n    return x + x"
    assert not any(b"cloudpickle" in file.read_bytes() for file in home.rglob("*") if file.is_file())
    for again in (lambda: export(run, "script"), lambda: Launcher().start(run.header.request, "localhost")):
        with pytest.raises(Refused, match="Call race again"):
            again()


def test_the_example_in_the_manual_checks_the_gradients_of_a_module_and_of_a_closure():
    names = {"__name__": "__main__"}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)[1]
        .replace("512, 4096", "")
        .replace("axes=", "budget=0.01, axes="),
        names,
    )
    assert names["result"].frame["check"].tolist() == ["reference", "passed"]
    layer = names["layer"]
    frozen = {"whole": layer, "frozen": lambda x: torch.nn.functional.rms_norm(x, [768], layer.weight.detach(), 1e-5)}
    frame = race(frozen, lambda: torch.randn(4, 768), {"pass": ["forward", "both"]}).frame
    assert frame["outcome"].tolist() == ["ok", "ok", "ok", "wrong"]
    assert layer.weight.grad is None


def test_keywords_a_variants_own_framework_and_the_dtype_of_the_inputs():
    functions = {"torch": lambda a, scale: a.exp() * scale, "numpy": (lambda a, scale: np.exp(a) * scale, "numpy")}
    frame = race(functions, lambda: {"a": torch.rand(9, dtype=torch.float16), "scale": 2}).frame
    assert frame[["backend", "dtype", "outcome"]].to_numpy().tolist() == [
        [name, "float16", "ok"] for name in ("torch:cpu", "numpy:cpu")
    ]


class Flagged(torch.nn.Module):
    def forward(self, x):
        return x + (1 if torch.compiler.is_compiling() else 0)


def test_whatever_was_compiled_stays_compiled_with_its_options():
    def only_dynamic(graph, inputs):
        assert any(isinstance(each, torch.SymInt) for each in inputs)
        return graph

    options, in_place = {"backend": only_dynamic, "dynamic": True}, Flagged()
    in_place.compile(**options)
    functions = {
        "plain": lambda x: x + 1,
        "function": torch.compile(lambda x: x + (1 if torch.compiler.is_compiling() else 0), **options),
        "module": torch.compile(Flagged(), **options),
        "in place": in_place,
    }
    assert race(functions, lambda: torch.rand(9)).frame["reason"].tolist() == [None] * 4


@pytest.mark.skipif(sys.platform == "win32", reason="The environments are made of links.")
def test_each_environment_uses_its_own_library_and_the_gate_raises(tmp_path):
    pythons = [environment(tmp_path / str(factor), "numpy", library=f"FACTOR = {factor}") for factor in (2, 3)]
    with pytest.raises(AssertionError, match="`scaled` in 3 is wrong"):
        race(
            {"scaled": lambda x: x * __import__("library").FACTOR}, lambda: np.ones(3), python=pythons, fail_if="wrong"
        )


@pytest.mark.parametrize(
    ("arguments", "options", "told"),
    [
        (({},), {}, "nothing to race"),
        (({"a": 3},), {}, "cannot be called"),
        (([doubled], lambda m: np.ones(m), {"n": [1]}), {}, "Name its parameters"),
        (([doubled], lambda n: np.ones(1), {"n": [None]}), {}, "must be a number"),
        (([doubled],), {"budgett": 1}, "Did you mean 'budget'"),
    ],
)
def test_bad_input_is_refused_in_one_line(arguments, options, told):
    with pytest.raises(Exception, match=told) as refusal:
        race(*arguments, **options)
    assert refusal.typename == "Refused"
    assert store.run_ids() == []


ENDLESS = """
import time, numpy, kernelrace
functions = {"slow": lambda x: time.sleep(len(x) - 1) or x + x}
kernelrace.race(functions, lambda n: numpy.ones(n), {"n": [1, 99]}, budget=0.01)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a signal.")
def test_an_interrupt_keeps_the_finished_sizes_and_leaves_no_process():
    script = subprocess.Popen(
        [sys.executable, "-c", ENDLESS], cwd=ROOT, stderr=subprocess.PIPE, text=True, preexec_fn=restore_ctrl_c
    )
    wait_for(lambda: store.run_ids() and store.named("latest").read().records)
    children = psutil.Process(script.pid).children(recursive=True)
    script.send_signal(signal.SIGINT)
    assert f"kernelrace.load({store.run_ids()[0]!r})" in script.communicate(timeout=60)[1]
    assert not psutil.wait_procs(children, 10)[1]
    assert kernelrace.load("latest").frame["outcome"].tolist() == ["ok"]


CELLS = [
    "import kernels, numpy as np, kernelrace\ndef by_hand(x):\n    return np.sqrt((x * x).sum(1))",
    "kernelrace.race({'by <hand>': by_hand, 'library': lambda x: np.linalg.norm(x, axis=1)},"
    " lambda n: np.ones((n, 8)), {'n': [8, 64]}, budget=0.01)",
    "import sys\nassert sys.modules['kernels'] is kernels and kernels.OWNER == 'another project'",
]


def test_a_notebook_shows_progress_the_headline_and_the_chart_beside_another_package_named_kernels(
    tmp_path, monkeypatch
):
    (tmp_path / "kernels.py").write_text("OWNER = 'another project'")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT}")
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output["data"] for output in notebook.cells[1].outputs if "data" in output]
    assert any(each.get("text/plain", "").startswith(kernelrace.load("latest").headline) for each in shown)
    assert any("application/vnd.plotly.v1+json" in each for each in shown)
    assert "<hand>" not in "".join(each.get("text/html", "") for each in shown)
    assert store.named("latest").header().sources[0].code.startswith("def by_hand(x):")
