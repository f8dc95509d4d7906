"""Can this machine's figures be trusted? Checks every available backend through the real workers."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from .. import experiments
from ..analysis import stats
from ..common import units
from ..common.messages import CheckDevice
from ..common.units import Params
from ..experiment import Choice, Experiment, Size
from ..runner.case import Case
from ..runner.planning import plan
from ..runner.processes import probes
from ..runner.processes.handle import Failed
from ..runner.processes.pool import Pool
from ..runner.processes.turns import measuring_turn
from ..runner.scheduler import Scheduler
from ..schema.backend import Backend
from ..schema.comparison import Comparison, Snippet
from ..schema.request import Request
from ..storage.cache import MachineCache

# Each figure is a ratio: what it means, and the range that passes.
_RATIOS = {
    "doubled": ("Twice the work takes twice the time", 1.7, 2.3),
    "waited": ("The clock stops only when the work is done", 0.6, 1.7),
    "torch Timer": ("Agrees with torch's Timer", 0.85, 1.15),
    "triton do_bench": ("Agrees with triton's do_bench", 0.8, 1.2),
}


@dataclass(frozen=True)
class Check:
    backend: str
    check: str
    status: Literal["pass", "fail", "unsure", "skipped", "measured", "missed", "unfinished"]
    """The last three are the GPU check's: a figure with no target, a missed target, and a step that ran out of time."""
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
        yield experiment.defaults() | shape | experiment.small | dict(zip(choices, picked, strict=True))


def check_results(
    pool: Pool,
    backend: Backend,
    experiment: Experiment,
    params: Params,
    dtype: str = "float32",
    skip: Sequence[str] = (),
) -> dict[str, Failed | None]:
    """Each applicable variant's failure, or None where its result is right. Nothing is timed."""
    framework = backend.framework
    names = [
        v.name for v in experiment.variants if v.framework == framework and v.applies(params) and v.name not in skip
    ]
    if not names or (backend, dtype) in experiment.avoid:
        return {}
    request = plan.complete(
        Request(experiment=experiment.name, variants=names, backends=[backend], fixed=params, dtype=dtype)
    )
    scheduler, case = Scheduler(pool, request), Case(request, 0, request.grid().cases[0], plan.lineup(request))
    with scheduler.crew.at(case):
        scheduler.checking.check(case)
    return {
        line.variant: each.failure or (Failed("wrong", each.point.reason) if each.point.reason else None)
        for line, each in case.entries.items()
    }


def _every_result(pool: Pool, backend: Backend, only_first: bool) -> tuple[Literal["pass", "fail"], str]:
    outcomes: dict[str, Failed | None] = {}
    for experiment in experiments.registry().values():
        own = (each.name for each in experiment.variants if each.framework == backend.framework)
        seen = list(own)[1:] if only_first else []
        # Small where Python loops would make torch.compile unroll for minutes.
        for params in small_cases(experiment, 3 if backend.traits.compiles_calls else 1031):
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
    if not right and not bad:
        return (
            "fail",
            f"{told} So nothing was checked. {' '.join(sorted({f.reason for f in outcomes.values() if f})[:2])}",
        )
    return ("fail", f"{told} Do not use these: {' '.join(bad)}") if bad else ("pass", told)


def twins(backend: Backend, isolated: bool = False) -> Comparison:
    """The same code twice, in one worker or in two."""
    framework, (setup, code) = backend.framework, backend.traits.doubling
    one = Snippet(name="one", framework=framework, setup=setup, code=code)
    other = one.model_copy(update={"name": "other", "isolate": isolated})
    return Comparison(title="Identical code", inputs="a = rng.random(2**18)", variants=[one, other])


def _against_itself(pool: Pool, backend: Backend) -> tuple[Literal["pass", "fail", "unsure"], str]:
    comparison = twins(backend)
    request = plan.complete(Request(comparison=comparison, backends=[backend], budget=1))
    lines = plan.lineup(request)
    (case,) = Scheduler(pool, request).race([Case(request, 0, {}, lines, reference=lines[0])])
    one, other = map(case.measured, lines)
    ratio = stats.paired_ratio(other.samples, one.samples)
    if ratio is None:
        return "fail", one.reason or other.reason or "It gave no samples."
    told = "Ratio {} ({} to {}).".format(*map(units.three_digits, ratio))
    if stats.verdict(ratio, request.margin) in ("faster", "slower"):
        return "fail", f"{told} Identical code was told apart, so do not trust small differences."
    return ("pass", told) if ratio.spread < 0.1 else ("unsure", f"{told} The machine is noisy: close other programs.")


def _check_started(pool: Pool, backend: Backend, label: str, only_first: bool) -> Iterator[Check]:
    what = "The result of each operation's first variant" if only_first else "Every variant's result"
    yield Check(label, what, *_every_result(pool, backend, only_first))
    if backend.why_untimed:
        return
    yield Check(label, "Identical code ties", *_against_itself(pool, backend))
    try:
        ratios = pool.ask(pool.usual_worker(backend), CheckDevice(), 300)
    except Failed as failure:
        yield Check(label, "The clock", "fail", failure.reason)
        return
    for name, ratio in ratios.items():
        meaning, low, high = _RATIOS[name]
        if isinstance(ratio, str):
            yield Check(label, meaning, "skipped", ratio)
            continue
        passed = low <= round(ratio, 2) <= high  # As it is shown.
        remedy = "" if passed else " Close other programs and check again."
        yield Check(
            label, meaning, "pass" if passed else "fail", f"Ratio {ratio:.2f}, where {low} to {high} passes.{remedy}"
        )


def check_backend(pool: Pool, backend: Backend, asked: bool, only_first: bool = False) -> Iterator[Check]:
    """It is probed afresh, and alone, since a card may admit one process at a time."""
    try:
        facts = probes.probe(pool, backend, MachineCache())
        if facts.available:
            yield from _check_started(pool, backend, facts.label, only_first)
        else:
            worker = pool.workers.get(pool.usual(backend))
            is_lacking = worker and worker.start_failure and worker.start_failure.outcome == "unsupported"
            is_a_fault = asked or (backend.should_work and not (backend.traits.is_optional and is_lacking))
            yield Check(backend, "Available", "fail" if is_a_fault else "skipped", facts.reason or "")
    finally:
        pool.dismiss(*pool.workers)


def _due(backends: Sequence[str]) -> dict[Backend, bool]:
    """Each backend to check, and whether it was asked for. A bare framework asks for its last resort.

    A further card may be someone else's, so it is checked only by name.
    """
    named = [Backend.parse(name) for name in backends]
    covered = [name for name in probes.all_backends() if not named or any(b.covers(name) for b in named)]
    return {name: False for name in covered if not name.card} | {backend.candidates()[-1]: True for backend in named}


def selfcheck(
    backends: Sequence[str] = (),
    on_progress: probes.Progress = lambda *_: None,
    should_stop: Callable[[], bool] = lambda: False,
    on_check: Callable[[Check], object] = lambda _: None,
) -> list[Check]:
    """Raises Stopped once `should_stop` holds."""
    due, checks = _due(backends), []
    with measuring_turn("selfcheck to end", should_stop, lambda told: on_progress(told, None)), Pool() as pool:
        pool.should_stop = should_stop
        for position, (name, asked) in enumerate(due.items()):
            on_progress(f"Checking {name}", position / len(due))
            for check in check_backend(pool, name, asked):
                checks.append(check)
                on_check(check)
    return checks


def overall(checks: list[Check]) -> tuple[bool | None, str]:
    """Whether the backends that were checked can be trusted, or None if that could not be told."""

    def having(status: str) -> list[str]:
        return list(dict.fromkeys(check.backend for check in checks if check.status == status))

    failed, unsure = having("fail"), having("unsure")
    passed = [backend for backend in having("pass") if backend not in failed + unsure]
    rest = f" {units.joined(passed)} passed." if passed else ""
    if failed:
        return False, f"Do not trust {units.joined(failed)} until the failed checks pass.{rest}"
    if unsure:
        cause = "the machine is too noisy. Close other programs and check again."
        return None, f"Could not tell whether {units.joined(unsure)} can be trusted: {cause}{rest}"
    if not passed:
        return None, "Could not tell: no backend could be checked."
    count = units.counted(sum(check.status == "pass" for check in checks), "check")
    skipped = sum(check.status == "skipped" and check.backend in passed for check in checks)
    peers = f" {units.counted(skipped, 'comparison')} with another timer could not run." if skipped else ""
    return True, f"{units.joined(passed)} can be trusted: {count} passed.{peers} No other backend was checked."
