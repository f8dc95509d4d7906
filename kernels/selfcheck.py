"""Can this machine's figures be trusted? Checks every available backend through the real workers."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from . import experiments
from .analysis import stats
from .backend import Backend
from .experiment import Choice, Experiment, Size
from .model import units
from .model.comparison import Comparison, Snippet
from .model.request import Line, Request
from .model.units import Params
from .runner import plan, probes
from .runner.case_run import CaseRun
from .runner.pool import Pool
from .runner.remote import Failed
from .runner.turns import measuring_turn

# Each figure is a ratio: what it means, and the range that passes.
_RATIOS = {
    "doubled": ("Doubled work reads as doubled", 1.7, 2.3),
    "waited": ("Waiting really waits", 0.6, 1.7),
    "torch Timer": ("Agrees with torch's Timer", 0.85, 1.15),
    "triton do_bench": ("Agrees with triton's do_bench", 0.8, 1.2),
}


@dataclass(frozen=True)
class Check:
    backend: str
    check: str
    status: Literal["pass", "fail", "unsure", "skipped"]
    detail: str


def small_cases(experiment: Experiment, length: int) -> Iterator[Params]:
    """Every combination of choices, with `length` on the first size axis and small primes on the rest."""
    sizes = [axis.name for axis in experiment.axes if isinstance(axis, Size)]
    shape = dict(
        zip(
            sizes,
            itertools.chain([length], itertools.cycle([3, 37, 5, 2]) if length > 1 else itertools.repeat(1)),
            strict=False,
        )
    )
    choices = {axis.name: axis.options for axis in experiment.axes if isinstance(axis, Choice)}
    for picked in itertools.product(*choices.values()):
        yield experiment.defaults() | shape | dict(zip(choices, picked, strict=True))


def check_results(
    pool: Pool, backend: str, experiment: Experiment, params: Params, dtype: str = "float32", skip: Sequence[str] = ()
) -> dict[str, Failed | None]:
    """Each applicable variant's failure, or None where its result is right. Nothing is timed."""
    framework = Backend.parse(backend).framework
    names = [
        v.name for v in experiment.variants if v.framework == framework and v.applies(params) and v.name not in skip
    ]
    if not names or (backend, dtype) in experiment.avoid:
        return {}
    request = plan.complete(
        Request(experiment=experiment.name, variants=names, backends=[backend], fixed=params, dtype=dtype)
    )
    lines = [Line(name, backend) for name in names]
    with contextlib.closing(CaseRun(pool, request, request.grid().cases[0], lines)) as case_run:
        case_run.check(reference=None)
        return {name: case_run.failures().get(Line(name, backend)) for name in names}


def _every_result(pool: Pool, backend: str) -> tuple[Literal["pass", "fail"], str]:
    outcomes: dict[str, Failed | None] = {}
    for experiment in experiments.registry().values():
        seen: list[str] = []
        # Small where Python loops would make torch.compile unroll for minutes.
        for params in small_cases(experiment, 3 if Backend.parse(backend).traits.compiles_calls else 1031):
            found = check_results(pool, backend, experiment, params, skip=seen)
            outcomes |= {f"{experiment.name} {name}": failure for name, failure in found.items()}
            seen += found
    bad = [
        f"{name}: {failure.reason}"
        for name, failure in outcomes.items()
        if failure and failure.outcome != "unsupported"
    ]
    right = sum(failure is None for failure in outcomes.values())
    told = f"{right} right, {len(outcomes) - right - len(bad)} not offered on this backend."
    return ("fail", f"{told} Do not use these: {' '.join(bad)}") if bad else ("pass", told)


def _against_itself(pool: Pool, backend: str) -> tuple[Literal["pass", "fail", "unsure", "skipped"], str]:
    framework, traits = Backend.parse(backend).framework, Backend.parse(backend).traits
    if not traits.in_comparisons:
        return "skipped", "It shares its clock with the framework whose tensors it uses."
    setup, code = traits.doubling
    twins = [Snippet(name=name, framework=framework, setup=setup, code=code) for name in ("one", "other")]
    comparison = Comparison(inputs="a = rng.random(2**18)", variants=twins)
    request = plan.complete(Request(comparison=comparison, backends=[backend], budget=1))
    with contextlib.closing(CaseRun(pool, request, {}, [Line(twin.name, backend) for twin in twins])) as case_run:
        case_run.check(reference=Line("one", backend))
        case_run.warm_up()
        sampler = case_run.sampler(baseline=None)
        while sampler.open_lines:
            sampler.visit(case_run)
        one, other = case_run.points(0, sampler)
    ratio = stats.paired_ratio(other.samples, one.samples)
    if ratio is None:
        return "fail", one.reason or other.reason or "It gave no samples."
    told = "Ratio {} ({} to {}).".format(*map(units.three_digits, ratio))
    if stats.verdict(ratio, request.margin) in ("faster", "slower"):
        return "fail", f"{told} Identical code was told apart, so do not trust small differences."
    return ("pass", told) if ratio.spread < 0.1 else ("unsure", f"{told} The machine is noisy: close other programs.")


def _check_backend(pool: Pool, backend: str, label: str) -> Iterator[Check]:
    yield Check(label, "Every variant's result", *_every_result(pool, backend))
    yield Check(label, "Identical code ties", *_against_itself(pool, backend))
    try:
        ratios = pool.ask(pool.usual_worker(backend), "device_checks", 300)
    except Failed as failure:
        yield Check(label, "The clock", "fail", failure.reason)
        return
    for name, ratio in ratios.items():
        meaning, low, high = _RATIOS[name]
        passed = low <= ratio <= high
        remedy = "" if passed else " Close other programs and check again."
        yield Check(
            label, meaning, "pass" if passed else "fail", f"Ratio {ratio:.2f}, where {low} to {high} passes.{remedy}"
        )


def selfcheck(
    backends: Sequence[str] = (),
    on_progress: probes.Progress = lambda *_: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[Check]:
    """Raises Stopped once `should_stop` holds."""
    checks: list[Check] = []
    with measuring_turn("selfcheck to end", should_stop, lambda told: on_progress(told, None)), Pool() as pool:
        pool.should_stop = should_stop
        on_progress("Probing the backends", 0)
        named = [Backend.parse(name) for name in backends]
        names = [name for name in probes.all_names() if not named or any(b.covers(Backend.parse(name)) for b in named)]
        found = probes.probe_all(pool, names)
        for position, facts in enumerate(found):
            on_progress(f"Checking {facts.name}", position / len(found))
            if facts.available:
                checks += _check_backend(pool, facts.name, facts.label)
                pool.dismiss(pool.usual(facts.name))
            else:
                checks.append(Check(facts.name, "Available", "skipped", facts.reason or ""))
    return checks


def overall(checks: list[Check]) -> tuple[bool, str]:
    statuses = [check.status for check in checks]
    if "fail" in statuses:
        failed = list(dict.fromkeys(check.backend for check in checks if check.status == "fail"))
        return False, f"Do not trust {units.joined(failed)} until the failed checks pass."
    if "pass" not in statuses:
        return False, "No backend could be checked."
    noisy = " It is noisy, though, so expect more unresolved verdicts." if "unsure" in statuses else ""
    return True, f"This machine's figures can be trusted: {statuses.count('pass')} checks passed.{noisy}"
