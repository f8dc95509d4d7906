"""What tuning found, as code to paste. That runs at sizes which nobody checked."""

import keyword
from collections.abc import Callable

from ..common.axes import is_number
from ..common.cases import CASE
from ..common.units import Params
from ..schema.request import Line
from ..subjects import tuning_rules
from . import tuning
from .result import Result

_OF_A_LAUNCH = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_MOST_FALLBACKS = 8
_NONE_WORKS = "raise ValueError('No configuration is known to work here.')"


def _safe(result: Result, line: Line) -> dict[int, list[Params]]:
    """By case, the best first, the configurations that failed at no size and were over the memory limit at none."""
    searched = [point.tuned for point in result.points if point.line == line and point.tuned]
    # Where none works, the pasted function raises anyway, so only a wrong result there counts.
    unsafe = [each.values for tuned in searched for each in tuned.failed if tuned.best or each.outcome == "wrong"]
    unsafe += [tuned.values(number) for tuned in searched for number in tuned.over_the_limit]
    return {
        case: [
            each.values(number)
            for number in dict.fromkeys([each.chosen or 0, *sorted(each.seconds, key=each.seconds.__getitem__)])
            if each.values(number) not in unsafe
        ]
        for case, each in tuning.searches(result, line).items()
    }


def _varying(result: Result) -> dict[str, str]:
    """The axes that the pasted function takes, each with the name of its parameter."""
    names = [name for name in result.cases[0] if len({each[name] for each in result.cases}) > 1]
    names = [name for name in names if name != CASE or not result.grid.named or names == [CASE]]
    return {name: f"{name}_" if keyword.iskeyword(name) else name for name in names}


def _where(result: Result, line: Line) -> Callable[[Params], str]:
    """Gives the variant's `where` for one configuration, as a test of the varying axes. Empty if it reads none."""
    written, first = result.request.written(), result.cases[0]
    own = (each for each in (written.variants if written else ()) if (each.name, each.framework) == line.written)
    where, known = next((each.where for each in own), ""), {"dtype": result.request.dtype_at(first)} | first
    held = {name: value for name, value in known.items() if name not in _varying(result)}
    return lambda values: tuning_rules.with_values(where, held | values)


def _statement(values: Params | None) -> str:
    return _NONE_WORKS if values is None else f"return {values!r}"


def _function(
    result: Result,
    upward: dict[int, list[Params]],
    only_there: dict[int, Params | None],
    where: Callable[[Params], str],
) -> str:
    """From each case's safe configurations, the best first. A case is left out if it changes no answer."""
    cases = {case: result.cases[case] for case in upward}
    spelt = _varying(result)
    names, best = list(spelt), {case: next(iter(safe), None) for case, safe in upward.items()}
    least = {
        name: min(sizes) for name in names if all(map(is_number, sizes := [each[name] for each in cases.values()]))
    }

    def holds(rule: int, case: int) -> bool:
        mine, theirs = cases[rule], cases[case]
        return all(theirs[name] >= mine[name] if name in least else theirs[name] == mine[name] for name in names)  # type: ignore[operator]

    rules = sorted(cases, key=lambda case: [cases[case][name] for name in least], reverse=True)
    for rule in rules[:-1]:
        others = [each for each in rules if each != rule]
        answers = {case: next((each for each in others if holds(each, case)), others[-1]) for case in cases}
        rules = others if all(best[answers[case]] == best[case] for case in cases) else rules
    branches: list[tuple[list[str], str]] = []
    for case, values in only_there.items():
        tests = [f"{spelt[name]} == {cases[case][name]!r}" for name in names]
        branches.append((tests or ["True"], f"{_statement(values)}  # It fails at another {result.case_noun}."))
    for rule in rules[:-1]:
        bounds = {name: cases[rule][name] for name in names if cases[rule][name] != least.get(name)}
        tests = [f"{spelt[name]} {'>=' if name in least else '=='} {each!r}" for name, each in bounds.items()]
        values = best[rule]
        branches.append(([*tests, where(values) if values else ""], _statement(values)))
    # Below the smallest size, or between two, `where` may rule out the best.
    fallbacks: dict[str, Params] = {}
    for values in upward[rules[-1]]:
        fallbacks.setdefault(where(values), values)
    branches += [([test], _statement(values)) for test, values in list(fallbacks.items())[:_MOST_FALLBACKS]]
    body = []
    for tests, statement in [*branches, ([], _NONE_WORKS)]:
        if not any(tests):
            body.append(f"    {statement}")
            break
        body += [f"    if {' and '.join(filter(None, tests))}:", f"        {statement}"]
    return "\n".join([f"def configuration({', '.join(spelt.values())}):", *body])


def _triton_list(configurations: list[Params]) -> str:
    listed = []
    for values in configurations:
        launch = "".join(f", {name}={value!r}" for name, value in values.items() if name in _OF_A_LAUNCH)
        own = {name: value for name, value in values.items() if name not in _OF_A_LAUNCH}
        listed.append(f"    triton.Config({own!r}{launch}),")
    return "\n".join(
        [
            "# For triton.autotune, which tries each at every size. They work at all the sizes that were run.",
            "CONFIGS = [",
            *listed,
            "]",
        ]
    )


def code(result: Result, line: Line) -> str:
    """Empty if nothing was chosen, or if both its own configurations and other variants contradict the choice."""
    found, safe = tuning.searches(result, line), _safe(result, line)
    is_in_doubt = line == result.reference and tuning.disagrees_with_itself(result)
    if not found or (is_in_doubt and any(point.outcome == "wrong" for point in result.points)):
        return ""
    upward = {case: safe.get(case, []) for case in [*found, *tuning.without_any(result, line)]}
    only_there = {case: each.best for case, each in found.items() if [each.best] != upward[case][:1]}
    doubt = "# Its configurations disagree, and this may be a wrong one.\n" * is_in_doubt
    parts = [doubt + _function(result, upward, only_there, _where(result, line))]
    everywhere = [
        [values for values in own if all(values in each for each in upward.values())] for own in safe.values()
    ]
    listed = {repr(own[0]): own[0] for own in everywhere if own}
    if line.backend.framework == "triton" and listed:
        parts = ["import triton", *parts, _triton_list(list(listed.values()))]
    return "\n\n\n".join(parts) + "\n"
