"""No variant can affect another."""

import pytest

from kernels.report.summary import summary
from tests.support import comparison, on_torch, outcomes, race, reasons, require_installed

AS_STARTED = """
import os
assert torch.is_grad_enabled() and torch.get_num_threads() == 2 and torch.backends.mkldnn.enabled
assert torch.get_default_dtype() == torch.float32 and not torch.is_autocast_enabled("cpu")
assert "MY_FLAG" not in os.environ and torch.tensor(1e-40) * 1 > 0
a + 0
"""


def test_every_setup_starts_from_the_same_seeds_and_has_tensor_objects_of_its_own(pool):
    draws = "import random\nb = torch.nn.Linear(n, n)(a) + rng.random() + np.random.rand() + random.random()"
    fresh = "assert not a.requires_grad and a.grad is None and items == [1]\nitems.append(2)\na.requires_grad_()\n"
    variant = on_torch("a.sum().backward()\nb + 0", fresh + draws)
    result = race(pool, comparison=comparison(variant, variant, inputs="a = rng.random(n)\nitems = [1]"))
    assert reasons(result) == [None, None]
    assert [point.measured.own_worker for point in result.timed] == [False, False]


def test_a_setup_that_changes_the_process_gets_what_it_asked_for_alone_at_every_case(pool):
    changes = [
        (
            "torch.set_grad_enabled(False)\ntorch.set_num_threads(1)",
            "not torch.is_grad_enabled() and torch.get_num_threads() == 1",
        ),
        ("torch.set_default_dtype(torch.float64)\ntorch.set_flush_denormal(True)", "torch.ones(1).element_size() == 8"),
        (
            "torch.backends.mkldnn.enabled = False\ntorch.autocast('cpu').__enter__()",
            "torch.is_autocast_enabled('cpu')",
        ),
    ]
    variants = [on_torch(f"assert {holds}\na + 0", setup) for setup, holds in changes]
    failing = on_torch("a", "import os\nos.environ['MY_FLAG'] = '1'\n1 / 0")
    written = comparison(
        on_torch(AS_STARTED),
        *variants,
        failing,
        on_torch(AS_STARTED),
        inputs="import torch\na = torch.rand(n)",
        axes={"n": [8, 16]},
    )
    result = race(pool, comparison=written, threads=2)
    assert outcomes(result) == ["ok", "ok", "ok", "ok", "error", "ok"] * 2
    assert all(point.ratio for point in result.timed)
    assert [point["ran_with"] for point in summary(result)["points"][6:]] == [
        {},
        {"threads": "1", "grad enabled": "False"},
        {"default dtype": "torch.float64", "flush denormals": "True"},
        {"mkldnn.enabled": "False", "autocast on cpu": "torch.bfloat16"},
        {"MY_FLAG": "1"},
        {},
    ]
    assert "v1 with threads = 1, grad enabled = False" in result.how_it_ran()


def test_the_machine_is_watched_though_a_worker_is_replaced_before_sampling(pool):
    changing = {"code": "a + 0", "setup": "import os\nos.environ['MY_FLAG'] = '1'"}
    result = race(pool, comparison=comparison("a + 0", changing))
    assert result.conditions
    assert all(each.seconds > 0 for each in result.conditions)


def test_threads_env_and_isolate_say_it_outright_and_a_variable_is_set_before_the_import(pool):
    threads = "import sys\nassert sys.modules['_kernelrace.frameworks.numpy'].blas_threads() == {}\n"
    variants = [
        threads.format(2) + "np.shared = True\na + 0",
        {"code": threads.format(1) + "a + 0", "threads": 1},
        {"code": threads.format(1) + "a + 0", "env": {"OMP_NUM_THREADS": 1, "HF_TOKEN": "private"}},
        {"code": threads.format(1) + "a + 0", "setup": "import os\nos.environ['OPENBLAS_NUM_THREADS'] = '1'"},
        {"code": "assert not hasattr(np, 'shared')\na + 0", "isolate": True},
    ]
    result = race(pool, comparison=comparison(*variants), threads=2, explain=True)
    assert reasons(result) == [None] * 5
    assert [point.measured.own_worker for point in result.timed] == [False, True, True, True, True]
    assert result.timed[2].measured.ran_with == {"threads": "1", "OMP_NUM_THREADS": "1", "HF_TOKEN": "<withheld>"}
    assert [point.profile.failure for point in result.timed] == [None] * 5


def test_a_flag_in_the_users_own_module_is_state_too(pool, tmp_path):
    (tmp_path / "mine.py").write_text("FAST = False\n")
    variants = [
        {"setup": "import mine\nmine.FAST = True", "code": "a + 0"},
        {"setup": "import mine", "code": "a + mine.FAST"},
    ]
    result = race(pool, comparison=comparison(*variants), folder=str(tmp_path))
    assert [(point.outcome, point.measured.ran_with) for point in result.points] == [
        ("ok", {"mine.FAST": "True"}),
        ("ok", {}),
    ]


def test_a_setup_that_changes_an_input_keeps_its_change_and_spoils_nobody(pool):
    doubled = {"setup": "a *= 2", "code": "a + 1"}
    result = race(pool, comparison=comparison("2 * a + 1", doubled, {"setup": "a *= 2", "code": "a += 1"}, "a + a + 1"))
    assert reasons(result) == [None] * 4
    assert [point.measured.facts.changes_inputs for point in result.timed] == [False, False, True, False]


def test_compile_in_a_setup_stays_compiled_at_more_than_eight_cases(pool):
    function = "def f(x):\n    return x * 2 if torch.compiler.is_compiling() else x * 3\n"
    compiled = "g = torch.compile(f, dynamic=False, backend='eager')"
    variants = (
        on_torch("a * 2"),
        on_torch("g(a)", compiled),
        on_torch("g(a)", f"{compiled}\ntorch._dynamo.config.suppress_errors = True\n{compiled}"),
    )
    written = comparison(
        *variants, inputs=f"import torch\na = rng.random(n)\n{function}", axes={"n": list(range(2, 12))}
    )
    result = race(pool, comparison=written)
    assert [(point.reason, point.measured.own_worker) for point in result.points] == [(None, False)] * 30


def test_a_fallback_to_eager_is_an_error_and_never_a_number(pool):
    config = "import torch._dynamo\ntorch._dynamo.config."
    broken = config + "suppress_errors = True\ng = torch.compile(lambda x: x + x, backend=lambda *_: 1 / 0)"
    setups = [
        "g = torch.compile(lambda x: torch.compiler.disable(torch.mul)(x, 2), backend='eager')",
        broken,
        broken + "\ng(a)",
        "g = torch.compile(lambda x: x + x, backend='eager', dynamic=False)\nfor k in range(2, 70): g(a[:k])",
    ]
    result = race(pool, comparison=comparison(on_torch("a * 2"), *(on_torch("g(a)", setup) for setup in setups)))
    assert outcomes(result) == ["ok"] + ["error"] * 4
    assert "fell back to eager" in result.points[1].reason


def test_jax_under_numpy_is_waited_for(pool):
    pytest.importorskip("jax")
    setup = """
import jax, jax.numpy as jnp
f, last = jax.jit(lambda a: jnp.tanh(a @ a) @ a), [jnp.asarray(a).block_until_ready()]
j = last[0]
"""
    code = "assert last[0].is_ready()\nlast[0] = f(j)\n{'out': last[0]}"
    variants = "np.tanh(a @ a) @ a", {"setup": setup, "code": code}
    result = race(pool, comparison=comparison(*variants, inputs="a = rng.random((300, 300))"))
    assert reasons(result) == [None, None]
    assert (result.timed[1].measured.facts.returns_early, result.timed[1].measured.peak_bytes) == (True, None)


def test_work_that_cannot_be_waited_for_is_refused_even_with_the_check_off(pool):
    future = {
        "setup": "from concurrent.futures import ThreadPoolExecutor\nothers = ThreadPoolExecutor()",
        "code": "others.submit(np.sort, a)",
    }
    result = race(pool, comparison=comparison(future, on_torch("a.to('meta') * 2"), check=False))
    assert outcomes(result) == ["error", "error"]
    assert "Wait for it" in result.points[0].reason
    assert "on meta, which torch:cpu does not wait for" in result.points[1].reason


def test_paddles_layers_get_equal_weights_and_its_settings_a_worker(pool):
    require_installed("paddle:cpu")
    layer = {"framework": "paddle", "setup": "layer = paddle.nn.Linear(n, n)", "code": "layer(a)"}
    without = layer | {"setup": layer["setup"] + "\npaddle.set_grad_enabled(False)"}
    result = race(pool, comparison=comparison(layer, layer, without))
    assert [(point.reason, point.measured.ran_with) for point in result.points] == [
        (None, {}),
        (None, {}),
        (None, {"grad enabled": "False"}),
    ]
    assert result.timed[0].measured.peak_bytes >= 400
    assert 0 < result.timed[0].measured.error < 1e-6


def test_a_setup_that_reads_an_axis_gets_what_it_asks_for_at_each_case(pool):
    setup = "import os, sys\nos.environ['OMP_NUM_THREADS'] = str(t)\nif t == 1: np.seterr(divide='ignore')"
    threads = "sys.modules['_kernelrace.frameworks.numpy'].blas_threads()"
    code = f"a + abs({threads} - t) + ((np.geterr()['divide'] == 'ignore') != (t == 1))"
    written = comparison("a + 0", {"setup": setup, "code": code}, axes={"t": [1, 2], "n": [8]})
    assert reasons(race(pool, comparison=written, threads=3)) == [None] * 4


def test_a_model_in_the_users_module_and_the_inter_op_threads_are_state_too(pool, tmp_path):
    (tmp_path / "model.py").write_text("import torch\nnet = torch.nn.Dropout(0.0)\n")
    variants = [
        on_torch("assert net.training\nnet(a) * 2", "from model import net"),
        on_torch("net(a) * 2", "from model import net\nnet.eval()\ntorch.set_num_interop_threads(1)"),
    ]
    result = race(pool, comparison=comparison(*variants), folder=str(tmp_path))
    assert reasons(result) == [None, None]
    assert result.timed[1].measured.ran_with["model.net"] == "changed"


def test_private_inputs_are_freed_with_their_block(pool):
    setup = "import weakref\nnp.seen = [*getattr(np, 'seen', []), weakref.ref(a.base)]"
    code = "assert sum(each() is not None for each in np.seen) <= 3\na += 1"
    result = race(pool, comparison=comparison({"setup": "import gc\ngc.set_threshold(0)\n" + setup, "code": code}))
    assert reasons(result) == [None]
