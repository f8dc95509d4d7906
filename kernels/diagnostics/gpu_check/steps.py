"""What is checked. Each step yields its checks as they end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from ...analysis import limits, recipes, roofline, tuning
from ...analysis.headline import headline
from ...analysis.point import Point
from ...analysis.result import Result
from ...claims import catalogue, trials
from ...common import units
from ...common.errors import Refused
from ...common.messages import CopyBesidePeers
from ...common.units import Params
from ...runner.planning import header
from ...runner.processes import probes
from ...runner.processes.handle import Failed, Stopped
from ...runner.processes.pool import Pool
from ...runner.processes.turns import measuring_turn
from ...runner.runner import carry_out
from ...schema.backend import Backend
from ...schema.request import Request
from ...storage import store
from ...storage.cache import MachineCache
from ...subjects import model_files
from .. import selfcheck
from ..selfcheck import Check
from . import subjects

_TWINS_WITHIN, _DO_BENCH_WITHIN, _FLOOR_SHARE = 0.02, 0.03, 0.7
_COPY_SIZES = (2**22, 2**24, 2**26)
_FILTER_SIZE, _SHORT_FILTER_SIZE = 2**25, 2**16
_LEAST_FULL_TIME = 0.8
# torch.compile has a step of its own.
_SPEED_UPS = ["inference mode", "channels last", "folded batch norm", "autocast to float16", "TF32", "CUDA graphs"]
_SHORT_TRIALS = ("dtypes to NumPy",)


@dataclass
class Acceptance:
    pool: Pool
    wanted: dict[Backend, bool]
    """Each GPU backend, and whether it was asked for."""
    short: bool
    keep: Callable[[Result], object]
    is_late: Callable[[], bool] = lambda: False
    started: list[Backend] = field(default_factory=list)

    def finish(self, folder: store.RunFolder) -> Result:
        carry_out(self.pool, folder, abandoned=self.is_late)
        result = Result(folder.read())
        self.keep(result)
        if result.run.state.status == "stopped":
            raise KeyboardInterrupt
        if result.run.state.status == "interrupted":
            raise Stopped
        if result.run.state.status == "failed":
            raise Refused(f"{result.title}: {result.run.state.message}")
        return result

    def race(self, request: Request, label: str) -> Result:
        request = request.changed(budget=0.1 if self.short else 1, stop_early=False)
        return self.finish(header.open_run(header.describe(request), label=f"GPU check: {label}"))


def _judged(backend: Backend, what: str, met: bool, figure: str, target: str) -> Check:
    """The targets are set for cards that answer to cuda."""
    if backend.device != "cuda":
        return Check(backend, what, "measured", f"{figure}.")
    return Check(backend, what, "pass" if met else "missed", f"{figure}. The target is {target}.")


def _failures(result: Result) -> Iterator[Check]:
    for point in result.points:
        if point.has_failed or point.outcome in ("wrong", "approximate"):
            yield Check(point.line.backend, point.line.variant, "fail", point.reason or "")


def _selfcheck(run: Acceptance, compiled: bool) -> Iterator[Check]:
    with measuring_turn("the GPU check to end", run.is_late):
        run.pool.should_stop = run.is_late
        for backend, asked in run.wanted.items():
            if backend.traits.compiles_calls != compiled:
                continue
            facts = probes.probe(run.pool, backend, MachineCache())
            if facts.software and not asked:
                run.pool.dismiss(*run.pool.workers)
                yield Check(
                    backend, "Available", "skipped", f"{facts.device} is a software renderer. Name it to check it."
                )
                continue
            if facts.available:
                run.started.append(backend)
                yield Check(facts.label, "Available", "pass", f"Version {facts.version}, on {facts.device}.")
            yield from selfcheck.check_backend(run.pool, backend, asked, only_first=compiled)


def _identical_code(run: Acceptance) -> Iterator[Check]:
    # One backend for each kind of device: how well lines pair is the device's doing.
    for backend in {name.device: name for name in reversed(run.started)}.values():
        for isolated, where in ((False, "In one process"), (True, "In two processes")):
            result = run.race(Request(comparison=selfcheck.twins(backend, isolated), backends=[backend]), where.lower())
            if len(result.timed) < 2 or not (ratio := result.timed[1].ratio):
                reasons = [point.reason for point in result.points if point.reason]
                yield Check(backend, where, "fail", next(iter(reasons), result.run.state.message))
                continue
            figure = "Ratio {} ({} to {})".format(*map(units.three_digits, ratio))
            if result.timed[1].verdict in ("faster", "slower"):
                yield Check(backend, where, "fail", f"{figure}. Identical code was told apart.")
            else:
                yield _judged(
                    backend, where, abs(ratio.value - 1) <= _TWINS_WITHIN, figure, f"within {_TWINS_WITHIN:.0%}"
                )


def _device_clock(run: Acceptance) -> Iterator[Check]:
    backends = [name for name in run.started if (name.family, name.device) == ("torch", "cuda")]
    if not backends:
        yield Check("", "Beside do_bench", "skipped", "It needs torch:cuda.")
    with measuring_turn("the GPU check to end", run.is_late):
        run.pool.should_stop = run.is_late
        for backend, size in ((backend, size) for backend in backends for size in _COPY_SIZES):
            what = f"A copy of {units.memory(4 * size)}, cold cache"
            try:
                found = run.pool.ask(run.pool.usual_worker(backend), CopyBesidePeers(size), 60)["triton do_bench"]
            except Failed as failure:
                yield Check(backend, what, "fail", failure.reason)
                continue
            if isinstance(found, str):
                yield Check(backend, what, "skipped", found)
            else:
                figure, target = f"Ours is {found:.3f} times do_bench's", f"within {_DO_BENCH_WITHIN:.0%}"
                yield _judged(backend, what, abs(found - 1) <= _DO_BENCH_WITHIN, figure, target)


def _filter_targets(result: Result, best: Point) -> Iterator[Check]:
    backend, name = best.line.backend, result.label(best.line)
    for other in result.timed:
        if other.line.variant != "scan" and (lead := Result.ratio(other, best)):
            figure = "{} times as fast ({} to {})".format(*map(units.three_digits, lead))
            yield _judged(backend, f"{name} against {result.label(other.line)}", lead.low > 1, figure, "to be ahead")
    if ceilings := roofline.device_ceilings(result, backend):
        rate = limits.copy_rate(ceilings)
        share = roofline.work_of(result, best)[0] / rate / best.timing.value
        figure = f"{share:.0%}: {units.duration(best.timing.value)}, with copies at {units.bandwidth(rate)}"
        yield _judged(backend, "Share of the copy floor", share >= _FLOOR_SHARE, figure, f"{_FLOOR_SHARE:.0%}")
    else:
        yield Check(backend, "Share of the copy floor", "fail", result.no_ceilings.get(backend, "It was not measured."))


def _filter(run: Acceptance) -> Iterator[Check]:
    # The graphics APIs stand in only where there is no other way to the card.
    backends = [name for name in run.started if name.should_work] or run.started[:1]
    if not backends:
        return
    variants, size = ["scan", "atomic", "masked_select"], _SHORT_FILTER_SIZE if run.short else _FILTER_SIZE
    request = Request(experiment="filter", variants=variants, backends=backends, fixed={"n": size}, explain=True)
    result = run.race(request, "filter")
    yield from _failures(result)
    if best := next((point for point in result.ranked(0) if point.line.variant == "scan"), None):
        yield from _filter_targets(result, best)
    else:
        yield Check("", "The best filter", "skipped", "No scan ran. It needs Taichi or Triton on the GPU.")


def _torch_backend(run: Acceptance, unless: str = "") -> Backend | None:
    return next((each for each in run.started if each.family == "torch" and each.device != unless), None)


def _side_stream(run: Acceptance) -> Iterator[Check]:
    what = "Work on a side stream gains nothing"
    if not (backend := _torch_backend(run, unless="mps")):
        yield Check("", what, "skipped", "It needs torch on a GPU with streams.")
        return
    result = run.race(
        Request(comparison=subjects.side_stream(256 if run.short else 4096), backends=[backend]), "stream"
    )
    plain, side = result.points
    if plain.latency and side.outcome == "wrong":
        yield Check(backend, what, "pass", f"It was called wrong. {side.reason}")
    elif side.ratio:
        told = f"It was timed at {units.factor(side.ratio.value)} the plain call's time."
        yield Check(backend, what, "pass" if side.ratio.high > _LEAST_FULL_TIME else "fail", told)
    else:
        yield Check(backend, what, "fail", plain.reason or side.reason or "")


def _model(run: Acceptance) -> Iterator[Check]:
    what = "A small CNN gets a recipe"
    if not (backend := _torch_backend(run)):
        yield Check("", what, "skipped", "It needs torch on a GPU.")
        return
    result = run.race(
        Request(model=model_files.example("A small CNN"), variants=_SPEED_UPS, backends=[backend]), "model"
    )
    for point in (point for point in result.points if point.has_failed or point.outcome == "wrong"):
        yield Check(backend, point.line.variant, "fail", point.reason or "")
    yield _judged(backend, what, bool(recipes.recipes(result)), headline(result).removesuffix("."), "a recipe")


def _triton_candidates(run: Acceptance) -> Iterator[Check]:
    backend = next((Backend.of("torch", each.device) for each in run.started if each.family == "triton"), None)
    if not backend:
        yield Check("", "Triton candidates", "skipped", "They need triton:cuda.")
        return
    fixed: Params = {"n": 4099} if run.short else {}
    result = run.race(Request(model=subjects.with_triton_candidates(), backends=[backend], fixed=fixed), "candidates")
    found = {point.line.variant: point for point in result.points}
    for name, expected in {"fused": "ok", "without relu": "wrong"}.items():
        outcome, reason = (found[name].outcome, found[name].reason) if name in found else ("missing", "")
        status: Literal["pass", "fail"] = "pass" if outcome == expected else "fail"
        yield Check(backend, f"The candidate {name} is {expected}", status, reason or headline(result))


def _tuned_kernel(run: Acceptance) -> Iterator[Check]:
    what = "Every configuration of the scan filter is right"
    able = sorted(
        (each for each in run.started if each.family in ("triton", "taichi")), key=lambda each: each.family != "triton"
    )
    if not able:
        yield Check("", what, "skipped", "It needs Taichi or Triton on the GPU.")
        return
    fixed: Params = {"n": _SHORT_FILTER_SIZE if run.short else _FILTER_SIZE}
    result = run.race(
        Request(experiment="filter", variants=["scan"], backends=able[:1], fixed=fixed, tune=True), "tuning"
    )
    (point,) = result.points
    if not (point.latency and point.tuned) or point.tuned.failed:
        failed = [f"{units.settings(each.values)}: {each.reason}" for each in point.tuned.failed] if point.tuned else []
        yield Check(able[0], what, "fail", " ".join(failed) or point.reason or "")
    else:
        yield Check(
            able[0], what, "pass", f"{point.tuned.tried} were tried. {' '.join(tuning.account(result, point.line))}"
        )


def _claims(run: Acceptance) -> Iterator[Check]:
    """A claim is someone else's, so whichever way it comes out is no failure."""
    if not run.started:
        return
    names = _SHORT_TRIALS if run.short else sorted(trials.TRIALS, key=lambda name: "on the CPU" in name)
    results, refusals = {}, {}
    try:
        for name in names:
            try:
                described = header.describe(trials.TRIALS[name])
            except Refused as refusal:
                refusals[name] = str(refusal)
                continue
            results[name] = run.finish(header.open_run(described, label=f"GPU check: {name}"))
            yield from _failures(results[name])
    except Stopped:
        yield Check("", "The remaining claims", "unfinished", "Their time ran out. The claims command tests them all.")
    for claim in catalogue.claims_json(results, refusals):
        if claim["runs"] and claim["finding"] != "not tested":
            yield Check("", claim["claim"], "measured", f"{claim['finding'].capitalize()}. {claim['detail']}")


@dataclass(frozen=True)
class Step:
    title: str
    checks: Callable[[Acceptance], Iterator[Check]]
    ends_by: float
    """As a share of the whole time, so that no step can use up the time of those after it."""


STEPS = (
    Step("selfcheck, with every variant against its reference", lambda run: _selfcheck(run, compiled=False), 0.25),
    Step("Identical code against itself", _identical_code, 0.3),
    Step("The device clock beside do_bench", _device_clock, 0.33),
    Step("The filter's targets", _filter, 0.39),
    Step("The check against a side stream", _side_stream, 0.42),
    Step("A model and its recipe", _model, 0.52),
    Step("Triton candidates", _triton_candidates, 0.57),
    Step("A tuned kernel", _tuned_kernel, 0.65),
    Step("torch.compile", lambda run: _selfcheck(run, compiled=True), 0.82),
    Step("The claims", _claims, 1),
)
