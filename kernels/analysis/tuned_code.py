"""What tuning found, as code to paste. That runs at sizes which nobody checked."""

import keyword

from ..common.axes import is_number
from ..common.cases import CASE
from ..common.units import Params
from ..schema.request import Line
from . import tuning
from .result import Result

_OF_A_LAUNCH = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_NONE_WORKS = "raise ValueError('No configuration is known to work here.')"


def _safe(result: Result, line: Line) -> dict[int, list[int]]:
    """By case, the best first, those that were wrong at no size. One that raises or hangs misleads nobody."""
    failed = (each for point in result.points if point.line == line and point.tuned for each in point.tuned.failed)
    wrong = [each.values for each in failed if each.outcome not in ("error", "timeout")]
    return {
        case: [
            number
            for number in dict.fromkeys([each.chosen or 0, *sorted(each.seconds, key=each.seconds.__getitem__)])
            if each.values(number) not in wrong
        ]
        for case, each in tuning.searches(result, line).items()
    }


def _function(result: Result, upward: dict[int, str], only_there: dict[int, str]) -> str:
    """From each case's statement. One that holds upward is left out if it changes no answer."""
    cases = {case: result.cases[case] for case in upward}
    names = [name for name in result.cases[0] if len({each[name] for each in result.cases}) > 1]
    names = [name for name in names if name != CASE or not result.grid.named or names == [CASE]]
    least = {
        name: min(values) for name in names if all(map(is_number, values := [each[name] for each in cases.values()]))
    }

    def holds(rule: int, case: int) -> bool:
        mine, theirs = cases[rule], cases[case]
        return all(theirs[name] >= mine[name] if name in least else theirs[name] == mine[name] for name in names)  # type: ignore[operator]

    rules = sorted(cases, key=lambda case: [cases[case][name] for name in least], reverse=True)
    for rule in rules[:-1]:
        others = [each for each in rules if each != rule]
        answers = {case: next((each for each in others if holds(each, case)), others[-1]) for case in cases}
        rules = others if all(upward[answers[case]] == upward[case] for case in cases) else rules
    spelt = {name: f"{name}_" if keyword.iskeyword(name) else name for name in names}
    body = []
    for case, statement in only_there.items():
        test = " and ".join(f"{spelt[name]} == {cases[case][name]!r}" for name in names)
        body += [f"    if {test or True}:", f"        {statement}  # It is wrong at another {result.case_noun}."]
    for rule in rules[:-1]:
        bounds = {name: cases[rule][name] for name in names if cases[rule][name] != least.get(name)}
        test = " and ".join(
            f"{spelt[name]} {'>=' if name in least else '=='} {each!r}" for name, each in bounds.items()
        )
        body += [f"    if {test or True}:", f"        {upward[rule]}"]
    return "\n".join([f"def configuration({', '.join(spelt.values())}):", *body, f"    {upward[rules[-1]]}"])


def _triton_list(configurations: list[Params]) -> str:
    listed = []
    for values in configurations:
        launch = "".join(f", {name}={value!r}" for name, value in values.items() if name in _OF_A_LAUNCH)
        own = {name: value for name, value in values.items() if name not in _OF_A_LAUNCH}
        listed.append(f"    triton.Config({own!r}{launch}),")
    return "\n".join(["# For triton.autotune.", "CONFIGS = [", *listed, "]"])


def code(result: Result, line: Line) -> str:
    """Empty if nothing was chosen, or if both its own configurations and other variants contradict the choice."""
    found, safe = tuning.searches(result, line), _safe(result, line)
    is_in_doubt = line == result.reference and tuning.disagrees_with_itself(result)
    if not found or (is_in_doubt and any(point.outcome == "wrong" for point in result.points)):
        return ""
    upward = dict.fromkeys([*found, *tuning.without_any(result, line)], _NONE_WORKS)
    upward |= {case: f"return {found[case].values(numbers[0])!r}" for case, numbers in safe.items() if numbers}
    best = {case: f"return {each.best!r}" for case, each in found.items()}
    doubt = "# Its configurations disagree, and this may be a wrong one.\n" * is_in_doubt
    parts = [doubt + _function(result, upward, {case: best[case] for case in best if best[case] != upward[case]})]
    listed = {repr(values): values for values in (found[case].values(safe[case][0]) for case in safe if safe[case])}
    if line.backend.framework == "triton" and listed:
        parts = ["import triton", *parts, _triton_list(list(listed.values()))]
    return "\n\n\n".join(parts) + "\n"
