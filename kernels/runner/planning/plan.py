"""Checks a request, fills in its defaults, and says which lines it races."""

import itertools
from collections.abc import Sequence

from ...common import units
from ...common.cases import CASE, Sweep, is_ordered
from ...common.errors import Refused, unknown
from ...common.messages import PASS, Clock, runs_backward
from ...common.units import Params, Value
from ...hardware import resources
from ...schema.backend import Backend
from ...schema.request import MAX_POINTS, MAX_VALUES, Line, Request, pick_line
from ...subjects import subject_of
from ...subjects.interface import Subject, set_by_cases
from . import environments


def _accepted(subject: Subject, name: str, values: list[Value]) -> list[Value]:
    if len(values) > MAX_VALUES:
        raise Refused(f"The sweep of {name} has {len(values)} values. Use at most {MAX_VALUES}.")
    values = list(dict.fromkeys(map(subject.axis(name).accept, values)))
    return sorted(values) if is_ordered(values) else values


def _usual_sweep(subject: Subject, fixed: Params, in_cases: Params) -> Sweep:
    """Without the axes that were set. Where that leaves none, the first stays, with its one value."""
    usual = [name for name in subject.usual_sweep() if name not in in_cases] or ([CASE] if in_cases else [])
    return {name: [] for name in usual if name not in fixed} or {name: [fixed.pop(name)] for name in usual[:1]}


def _with_cases(request: Request, subject: Subject) -> Request:
    fixed, held = dict(request.fixed), subject.held(request.variants)
    named = subject.named_cases() if CASE in {*held, *fixed, *request.sweep} else {}
    in_cases = next(iter(named.values()), {})
    for name in [*request.sweep, *fixed]:
        if name in in_cases:
            raise set_by_cases(name)
        if name in request.sweep and name in fixed:
            raise Refused(f"{name} is both set and swept. Give it one way only.")
    asked = request.sweep or _usual_sweep(subject, fixed, in_cases)
    sweep = {name: _accepted(subject, name, values or subject.usual_values(name)) for name, values in asked.items()}
    fixed = held | {name: subject.axis(name).accept(value) for name, value in fixed.items()}
    fixed = {name: value for name, value in fixed.items() if name not in sweep and name not in in_cases}
    dtype = subject.axis("dtype").accept(fixed.get("dtype") or request.dtype or subject.usual_settings()[0])
    if "dtype" not in held:  # Then it is a setting of the run, unless it is swept.
        fixed.pop("dtype", None)
    return request.changed(sweep=sweep, fixed=fixed, named_cases=named, dtype=dtype)


def _require_within_limit(request: Request, lines: int) -> None:
    grid = request.grid()
    if grid.count * lines > MAX_POINTS:
        axes = " × ".join(f"{len(values)} of {name}" for name, values in grid.axes.items())
        each = f", for each of {lines} variants" if lines > 1 else ""
        raise Refused(
            f"That is {units.counted(grid.count * lines, 'timing')}: {axes}{each}. A run holds at most {MAX_POINTS:,}. "
            "Use fewer values, variants or frameworks, or hold an axis."
        )


def configurations_of(request: Request, line: Line, params: Params) -> list[Params]:
    return subject_of(request).configurations(line.written, line.backend.device, params, request.dtype_at(params))


def has_parameters(request: Request) -> bool:
    return any(configurations_of(request, line, request.grid().cases[0]) for line in lineup(request))


def _require_tunable(request: Request, subject: Subject, lines: list[Line]) -> None:
    if (written := request.written()) and any(each.tune for each in written.variants):
        for line, params in itertools.product({each.written: each for each in lines}.values(), request.grid().cases):
            configurations_of(request, line, params)  # It refuses too many.
    elif request.tune and not has_parameters(request):
        params = request.grid().cases[0]
        able = [
            f"{name} on {home}"
            for name, home in subject.variants()
            if configurations_of(request, Line(name, Backend(home)), params)
        ]
        remedy = f"Race {units.joined(able)}" if able else "Give a variant of your own some under tune"
        raise Refused(f"None of these variants has parameters to tune. {remedy}, or leave out --tune.")


def complete(request: Request, any_size: bool = False) -> Request:
    """Raises Refused before anything is allocated. Completing twice changes nothing.

    `any_size` lets a page show the controls of a request that has too many points.
    """
    subject = subject_of(request)
    subject.require_sound()
    if request.max_score_drop is not None and not subject.has_score():
        remedy = "Define score(model) in a model file that has no candidates, or leave out --max-score-drop."
        raise Refused(f"A limit on the score's drop needs a score. {remedy}")
    names = [name for name, _ in subject.variants()]
    for name in request.variants:
        if name not in names:
            raise unknown("variant", name, names)
    for name in request.backends:
        if Backend.parse(name).python:
            raise Refused(f"A backend cannot be {name}. Choose environments with --python, or in the sidebar.")
    request = _with_cases(request, subject)
    variants, backends = subject.choose(request)
    request = request.changed(
        variants=list(dict.fromkeys(variants)),
        backends=list(dict.fromkeys(Backend.parse(name) for name in backends)),
        threads=request.threads or subject.usual_settings()[1] or resources.usable_cores(),
        # A flush before every call means a wait after every call, and the figures must name the real clock.
        clock=Clock.EACH if (request.clock, request.cache) == (Clock.BATCH, "cold") else request.clock,
    )
    lines = lineup(request)
    if not any_size:
        _require_within_limit(request, len(lines))
        _require_tunable(request, subject, lines)
    if request.crossover and not request.grid().numeric_axis:
        raise Refused("A crossover is found along one numeric axis. Sweep just one, over two or more numbers.")
    if request.baseline:
        pick_line(lines, request.baseline)
    return request


def asked_backends(request: Request) -> list[Backend]:
    numbers = range(len(environments.pythons(request)) + 1)
    return [backend.in_environment(number) for backend in request.backends for number in numbers]


def lineup(request: Request, backends: Sequence[Backend] = ()) -> list[Line]:
    """On the backends that really started, or else on those that were asked for.

    A variant that no chosen backend can run still gets a line, so that it is listed with its reason.
    """
    subject, backends = subject_of(request), backends or asked_backends(request)
    written = subject.variants()
    lines = []
    for variant in request.variants:
        homes = {each[1]: environments.numbers_for(request, each) for each in written if each[0] == variant}
        able = [each for each in backends if each.python in homes.get(each.framework, ())]
        stand_ins = [each for each in backends if any(each.python in numbers for numbers in homes.values())] or backends
        lines += [Line(variant, each) for each in dict.fromkeys(able or stand_ins[:1])]
    if subject.own_code:  # In the order written, so that the reference is the baseline too.
        position = {pair: index for index, pair in enumerate(written)}
        lines.sort(key=lambda line: position.get(line.written, len(written)))
    return lines


def why_not(request: Request, line: Line, params: Params) -> str | None:
    """Why this line has nothing to run at this case."""
    subject, framework = subject_of(request), line.backend.framework
    written_for = [other for name, other in subject.variants() if name == line.variant]
    if framework not in written_for:
        return f"{line.variant} is written for {', '.join(written_for)}. Add that under Frameworks (--backend)."
    if runs_backward(params) and not line.backend.traits.differentiates:
        return f"Only torch's backward pass can be raced, and this is {framework}. Choose {PASS} = forward for it."
    return subject.why_not(line.written, line.backend.plain, params, request.dtype_at(params))
