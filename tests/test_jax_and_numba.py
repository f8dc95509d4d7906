import sys

import pytest

from tests.support import comparison, outcomes, race, reasons, require, steady_headline


@pytest.fixture(autouse=True)
def _both(pool):
    require(pool, "jax:cpu", "numba:cpu")


def on_jax(code, setup="", **fields):
    return {"framework": "jax", "setup": setup, "code": code, **fields}


def on_numba(code, setup="", **fields):
    return {"framework": "numba", "setup": setup, "code": code, **fields}


def jax_race(pool, *variants, **fields):
    request = {name: fields.pop(name) for name in ("dtype", "threads", "explain") if name in fields}
    return race(pool, comparison=comparison(*variants, **fields), backends=["jax:cpu", "numpy:cpu"], **request)


def test_every_call_of_jax_has_ended_before_the_next_begins(pool):
    setup = "f, last = jax.jit(lambda a: jnp.tanh(a @ a) @ a), [a]"
    waits = on_jax("assert last[0].is_ready()\nlast[0] = f(a)\n{'out': last[0]}", setup)
    result = jax_race(pool, waits, inputs="a = rng.random((300, 300))", explain=True)
    assert reasons(result) == [None]
    assert result.ceilings["jax:cpu"].flop_rates


def test_float64_is_float64_and_float32_stays_float32(pool):
    code = "assert a.dtype == jnp.ones(1).dtype == dtype\njnp.exp(a)"
    result = jax_race(pool, on_jax(code), "np.exp(a)", axes={"dtype": ["float64", "float32"], "n": [100]})
    assert reasons(result) == [None] * 4
    assert result.timed[1].measured.error < 1e-15


def test_a_reference_in_jax_also_runs_in_float64_and_leaves_no_trace(pool):
    later = on_jax(
        "assert jnp.ones(1).dtype == 'float32'\njnp.exp(a * w)", "w = jax.random.normal(jax.random.key(1), (n,))"
    )
    first = on_jax(
        "f(a, w)", "key = jax.random.key(1)\nw = jax.random.normal(key, (n,))\nf = jax.jit(lambda a, w: jnp.exp(a * w))"
    )
    result = jax_race(pool, first, later, on_jax("jnp.exp(a)"))
    assert outcomes(result) == ["ok", "ok", "wrong"], reasons(result)
    assert [point.measured.facts.error_against for point in result.timed] == ["float64"] * 2
    assert not any(point.measured.own_worker for point in result.timed)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lists a process's threads by name.")
@pytest.mark.parametrize("threads", [1, 3])
def test_both_get_the_runs_thread_count(pool, threads):
    written = comparison(
        on_jax("a + a"), on_numba("a * 2 * numba.get_num_threads() / threads"), axes={"n": [9], "threads": [threads]}
    )
    result = race(pool, comparison=written, backends=["jax:cpu", "numba:cpu"], threads=threads)
    assert outcomes(result) == ["ok", "ok"]
    assert [facts.threads for facts in result.backends.values()] == [threads] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lists a process's threads by name.")
def test_the_result_says_when_jax_did_not_take_the_thread_count(pool):
    (point,) = jax_race(pool, on_jax("a + a", env={"PJRT_NPROC": "3"}), threads=1).timed
    assert "thread count could not be set to 1" in " ".join(point.measured.notes)


def test_jax_takes_no_share_of_a_card_as_it_starts(pool):
    code = "import os\nassert os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] == 'false'\na + a"
    assert outcomes(jax_race(pool, on_jax(code))) == ["ok"]


def test_what_jax_cannot_be_timed_fairly_on_is_refused_or_doubted(pool):
    variants = [
        on_jax("a @ a"),
        on_jax("f()", "f = jax.jit(lambda: a @ a)"),
        on_jax("f(a)", "f = jax.jit(lambda a: a @ a, donate_argnums=0)"),
        on_jax("done", "done = a @ a"),
        on_jax("jnp.dot(a, a)"),
    ]
    result = jax_race(pool, *variants, inputs="a = rng.random((n, n))")
    assert outcomes(result) == ["ok", "unsupported", "unsupported", "ok", "ok"], reasons(result)
    assert "Pass the arrays" in reasons(result)[1]
    assert "donat" in reasons(result)[2]
    assert [point.measured.facts.reuses_answer for point in result.timed] == [False, True, False]
    assert "v3" in steady_headline(result)


def test_integers_are_narrowed_only_where_they_fit(pool):
    inputs = "a = rng.random(9)\nids = np.array([0, n])"
    result = jax_race(pool, "a[ids % 9]", on_jax("a[ids % 9]"), inputs=inputs, axes={"n": [10, 2**40]})
    assert outcomes(result) == ["ok", "ok", "ok", "unsupported"]


def test_a_setting_of_jax_or_numba_reaches_no_other_variant(pool):
    variants = [
        on_jax("a + a", "jax.config.update('jax_disable_jit', True)"),
        on_jax("assert not jax.config.jax_disable_jit\na + a"),
        on_numba("a + a", "numba.set_num_threads(1)"),
        on_numba("a * numba.get_num_threads()"),
    ]
    result = race(pool, comparison=comparison(*variants), backends=["jax:cpu", "numba:cpu"], threads=2)
    assert reasons(result) == [None] * 4
    assert [point.measured.own_worker for point in result.timed] == [True, False, True, False]


TRACED = """
def double(a):
    open(log, "a").write("compiled\\n")
    return a + a
f = jax.jit(double)
"""


def test_a_setups_function_is_compiled_once_for_a_case_and_not_for_every_block(pool, tmp_path):
    log = tmp_path / "log"
    result = jax_race(pool, "a + a", on_jax("f(a)", TRACED), inputs=f"a = rng.random(n)\nlog = {str(log)!r}")
    assert len({sample.block for sample in result.timed[1].measured.samples}) >= 6
    assert log.read_text().count("compiled") == 1


SUM = """
@numba.njit(parallel=True)
def total(a):
    found = 0.0
    for i in numba.prange({end}):
        found += a[i]
    return found
"""


def test_numba_code_is_checked_seeded_and_its_errors_are_told(pool):
    variants = ["a.sum()", *(on_numba("total(a)", SUM.format(end=end)) for end in ("len(a)", "len(a) - 1", "lenn(a)"))]
    result = race(pool, comparison=comparison(*variants))
    assert outcomes(result) == ["ok", "ok", "wrong", "error"], reasons(result)
    assert "lenn" in reasons(result)[3]
    drawn = on_numba("a + noise", "noise = numba.njit(lambda: np.random.rand())()")
    assert outcomes(race(pool, comparison=comparison(drawn, drawn))) == ["ok", "ok"]
