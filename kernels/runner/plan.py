"""Checks a request, fills in its defaults, and says which lines it races."""

from collections.abc import Sequence

from .. import experiments
from ..backend import Backend, installed, pick_line
from ..experiment import DTYPES, Experiment
from ..hardware import resources
from ..model.comparison import Comparison
from ..model.errors import Refused, unknown
from ..model.request import MAX_POINTS, MAX_SIZES, Line, Request
from ..model.units import Params, Value
from ..subjects.comparison_file import accept, require_sound


def offered(request: Request) -> list[tuple[str, str]]:
    """Every variant's name and framework, in the order written."""
    subject = request.comparison or experiments.lookup(request.experiment)
    return [(variant.name, variant.framework) for variant in subject.variants]


def _swept(request: Request, default_axis: str, default_values: Sequence[Value]) -> tuple[str, list[Value], Params]:
    axis, fixed = request.sweep_axis or default_axis, dict(request.fixed)
    if request.sweep and axis in fixed:
        raise Refused(f"{axis} is both set and swept. Give it one way only.")
    values = request.sweep or ([fixed.pop(axis)] if axis in fixed else list(default_values))
    if len(values) > MAX_SIZES:
        raise Refused(f"The sweep has {len(values)} sizes. Use at most {MAX_SIZES}.")
    return axis, values, fixed


def _in_order(values: list[Value]) -> list[Value]:
    values = list(dict.fromkeys(values))
    return values if any(isinstance(value, str | bool) for value in values) else sorted(values)


def _complete_experiment(request: Request, experiment: Experiment) -> Request:
    if request.sweep_axis not in ("", experiment.sweep[0], *request.fixed) and not request.sweep:
        experiment.axis(request.sweep_axis)
        raise Refused(f"The sweep of {request.sweep_axis} has no values. List some, as in {request.sweep_axis}=1,2,4.")
    axis, values, fixed = _swept(request, *experiment.sweep)
    values = _in_order([experiment.axis(axis).accept(value) for value in values])
    fixed = {name: experiment.axis(name).accept(value) for name, value in fixed.items()}
    # Naming a variant that answers one question only picks that question.
    named = [variant for variant in experiment.variants if variant.name in request.variants]
    implied = {name: options[0] for variant in reversed(named) for name, options in variant.when.items()}
    fixed = {name: value for name, value in (experiment.defaults() | implied | fixed).items() if name != axis}
    dtype = request.dtype or "float32"
    if dtype not in experiment.dtypes:
        raise unknown(f"dtype for {experiment.name}", dtype, experiment.dtypes)
    request = request.changed(sweep_axis=axis, sweep=values, fixed=fixed, dtype=dtype)

    usable = [variant for variant in experiment.variants if any(map(variant.applies, request.sizes()))]
    variants, backends = request.variants, request.backends
    if not variants and backends:
        frameworks = {Backend.parse(name).framework for name in backends}
        variants = [variant.name for variant in usable if variant.framework in frameworks]
        if not variants:
            written = ", ".join(dict.fromkeys(variant.framework for variant in usable))
            raise Refused(f"{experiment.name} has no variant for {', '.join(backends)}. Choose from: {written}.")
    elif not variants:
        variants = [name for name in experiment.opens_with if any(variant.name == name for variant in usable)]
        written_for = {variant.framework for variant in usable if variant.name in variants}
        backends = [framework for framework in experiment.frameworks if framework in written_for]
    elif not backends:
        frameworks_named = [variant.framework for variant in named]
        backends = [name for name in frameworks_named if installed(name) and name != "triton"] or frameworks_named
    return request.changed(variants=variants, backends=backends)


def _complete_comparison(request: Request, comparison: Comparison) -> Request:
    require_sound(comparison)
    first_axis = request.sweep_axis or next(iter(comparison.axes), "")
    axis, values, fixed = _swept(request, first_axis, comparison.axes.get(first_axis, []))
    if axis and axis not in comparison.axes:
        raise unknown("axis", axis, comparison.axes)
    held = {name: listed[0] for name, listed in comparison.axes.items() if name != axis}
    if (dtype := request.dtype or "float32") not in DTYPES:
        raise unknown("dtype", dtype, DTYPES)
    variants = request.variants or [snippet.name for snippet in comparison.variants]
    return request.changed(
        sweep_axis=axis,
        sweep=_in_order([accept(comparison, axis, value) for value in values]),
        fixed=held | {name: accept(comparison, name, value) for name, value in fixed.items()},
        dtype=dtype,
        variants=variants,
        backends=request.backends or [snippet.framework for snippet in comparison.variants if snippet.name in variants],
    )


def complete(request: Request) -> Request:
    """Raises Refused before anything is allocated. Completing twice changes nothing."""
    names = [name for name, _ in offered(request)]
    for name in request.variants:
        if name not in names:
            raise unknown("variant", name, names)
    if request.comparison:
        request = _complete_comparison(request, request.comparison)
    else:
        request = _complete_experiment(request, experiments.lookup(request.experiment))
    request = request.changed(
        variants=list(dict.fromkeys(request.variants)),
        backends=list(dict.fromkeys(Backend.parse(name).name for name in request.backends)),
        threads=request.threads or resources.usable_cores(),
        # A flush before every call means a wait after every call, and the figures must name the real clock.
        clock="each" if (request.clock, request.cache) == ("batch", "cold") else request.clock,
    )
    lines = lineup(request, request.backends)
    if (points := len(lines) * len(request.sizes())) > MAX_POINTS:
        raise Refused(f"That is {points:,} points. Use fewer sizes, variants or backends: at most {MAX_POINTS:,}.")
    if request.baseline:
        pick_line(lines, request.baseline)
    return request


def lineup(request: Request, backends: Sequence[str]) -> list[Line]:
    """A variant that no chosen backend can run still gets a line, so that it is listed with its reason."""
    written = offered(request)
    lines = []
    for variant in request.variants:
        able = [name for name in backends if (variant, Backend.parse(name).framework) in written]
        lines += [Line(variant, name) for name in dict.fromkeys(able or backends[:1])]
    if request.comparison:  # The file's order decides which variant is the reference.
        position = {pair: index for index, pair in enumerate(written)}
        lines.sort(key=lambda line: position.get((line.variant, Backend.parse(line.backend).framework), len(written)))
    return lines


def why_not(request: Request, line: Line, params: Params) -> str | None:
    """Why this line has nothing to run at this size."""
    framework = Backend.parse(line.backend).framework
    written_for = [other for name, other in offered(request) if name == line.variant]
    if framework not in written_for:
        return f"{line.variant} is written for {', '.join(written_for)}. Add that backend."
    if request.comparison:
        return None
    experiment = experiments.lookup(request.experiment)
    variant = experiment.find(line.variant, framework)
    if variant and not variant.applies(params):
        needs = ", ".join(f"{axis} = {' or '.join(options)}" for axis, options in variant.when.items())
        return f"{line.variant} computes something else here. It races with {needs}."
    return experiment.avoid.get((line.backend, request.dtype))
