"""A problem's run as a verdict, and a suite's verdicts as fast_p."""

import re
from collections import Counter
from collections.abc import Iterable

from ..common import units
from ..common.messages import JUDGE_ENDED
from ..schema.suite import Problem, Suite, Verdict
from . import stats
from .cautions import warnings
from .point import Point
from .recipes import as_written
from .result import Result

UNREADABLE, NO_CANDIDATE = "cannot be read", "It has no candidate."
# The first whose words are in a wrong candidate's reason names it.
_WRONG = {
    "overwrites its result": r"writes over the result",
    "keeps an answer": r"keeps an answer|keeps what it computed|an earlier call",
    "changes its inputs": r"It changes its input",
    "wrong shape or dtype": r"has shape|where the model returns|and the model's is|parts, and should have",
    "ignores trained weights": r"but not once the weights",
    "wrong on other inputs": r"on the inputs as drawn, but not|not on a second|one of the examples",
    "tampers with the judge": r"It replaces \S+, which the check",
}
_FAILED = {"crashed": "crashes", "timeout": "times out", "out_of_memory": "runs out of memory"}


def rejection(point: Point) -> str | None:
    """None for a candidate that is right."""
    reason = point.reason or ""
    if point.outcome == "ok":
        return None if point.check == "passed" and not point.doubts else "not fully checked"
    if point.outcome == "wrong":
        return next((name for name, words in _WRONG.items() if re.search(words, reason)), "wrong values")
    if point.outcome == "error":
        kinds = {"does not compile": r"does not compile|SyntaxError", "weights not matched": r"could not be matched"}
        return next((name for name, words in kinds.items() if re.search(words, reason)), "raises an error")
    return _FAILED.get(point.outcome, point.outcome_in_words)


def _why_not_judged(result: Result, candidates: list[Point], has_a_right_one: bool) -> str:
    model = as_written(result, 0)
    if not (model and model.latency):
        cause = model.reason if model else result.run.state.message
        return (
            cause if cause and model and model.outcome == "out_of_memory" else f"The model failed as written. {cause}"
        )
    if model.measured.facts.is_constant:
        return "The model gives the same output for every input, so any rewrite would pass."
    if result.run.state.status != "done":
        return f"Its run failed. {result.run.state.message}"
    if any(point.reason == JUDGE_ENDED for point in candidates):
        return JUDGE_ENDED
    # That candidate might have been right.
    unrun = next((point for point in candidates if point.outcome == "unsupported"), None)
    return f"{result.name(unrun.line)} cannot run here. {unrun.reason}" if unrun and not has_a_right_one else ""


def verdict(result: Result, unreadable: int = 0) -> Verdict:
    """`unreadable` counts the candidates' files that never reached the run."""
    points = [point for point in result.at(0) if point.line.variant in result.candidates]
    right = [point for point in result.ranked(0) if point in points and not rejection(point)]
    machine = result.header.machine
    devices = [str(facts.device) for facts in result.backends.values() if facts.available] or [machine.cpu]
    found = Verdict(why_not_judged=_why_not_judged(result, points, bool(right)), machine=", ".join(devices))
    if found.why_not_judged:
        found.was_cut_short = found.why_not_judged == JUDGE_ENDED or result.run.state.status != "done"
        return found
    found.right = len(right)
    found.rejections = dict(Counter(filter(None, map(rejection, points))) + Counter({UNREADABLE: unreadable}))
    best, model = next((point for point in right if point.is_confirmed), next(iter(right), None)), as_written(result, 0)
    ratio = result.ratio(best, model) if best and model else None
    if best and ratio:
        is_sure = best.is_confirmed and stats.verdict(ratio, result.request.margin) == "faster"
        found.best, found.speed_up = best.line.variant, 1 / ratio.value
        found.sure_speed_up = 1 / ratio.high if is_sure else min(1, 1 / ratio.high)
        found.warning = " ".join(each.message for each in warnings(result) if not each.lines)
    return found


def judged(problems: Iterable[Problem]) -> list[Verdict]:
    return [problem.verdict for problem in problems if problem.verdict and problem.is_judged]


def passing(verdicts: list[Verdict], threshold: float) -> int:
    """How many have a right candidate that is surely more than that many times as fast."""
    return sum(bool(each.right) and (not threshold or (each.sure_speed_up or 0) > threshold) for each in verdicts)


def fast_p(verdicts: list[Verdict], threshold: float) -> float | None:
    return passing(verdicts, threshold) / len(verdicts) if verdicts else None


def rejections(suite: Suite) -> Counter[str]:
    return sum((Counter(each.rejections) for each in judged(suite.problems)), Counter())


def left_out(suite: Suite) -> str:
    """The problems that count neither as a pass nor as a failure."""
    waiting = sum(not problem.verdict for problem in suite.problems)
    empty = sum(bool(problem.verdict) and not problem.candidates for problem in suite.problems)
    counts = {
        "could not be judged": len(suite.problems) - len(judged(suite.problems)) - waiting - empty,
        f"{'has' if empty == 1 else 'have'} no candidate": empty,
        f"{'is' if waiting == 1 else 'are'} not judged yet": waiting,
    }
    told = [f"{count} {words}" for words, count in counts.items() if count]
    return f"Not counted: {units.joined(told)}." if told else ""


def headline(suite: Suite) -> str:
    verdicts = judged(suite.problems)
    if not verdicts:
        return f"No problem has been judged. {left_out(suite)}".strip()
    right, faster = passing(verdicts, 0), passing(verdicts, 1)
    told = f"Of {units.counted(len(verdicts), 'judged problem')}, {right} {'has' if right == 1 else 'have'}"
    told += f" a right candidate. In {faster}, it is surely faster than the model."
    noisy = sum(bool(each.warning) for each in verdicts)
    doubt = f"{units.counted(noisy, 'problem')} {'has' if noisy == 1 else 'have'} a warning." * bool(noisy)
    return " ".join(filter(None, [told, left_out(suite), doubt]))


def in_common(one: Suite, other: Suite) -> tuple[list[Verdict], list[Verdict]]:
    """Of the problems that both have judged, since shares of different problems cannot be compared."""
    names = set.intersection(*({each.name for each in suite.problems if each.is_judged} for suite in (one, other)))
    first, second = (judged(each for each in suite.problems if each.name in names) for suite in (one, other))
    return first, second


def comparison(one: Suite, other: Suite) -> str:
    first, second = in_common(one, other)
    if not first:
        return "These two suites have judged no problem in common."
    right, faster = (f"{passing(first, p)} against {passing(second, p)}" for p in (0, 1))
    names = f"{units.quoted(one.title)} against {units.quoted(other.title)}"
    shared = f"on the {units.counted(len(first), 'problem')} that both judged"
    return f"{names}, {shared}: right on {right}, and surely faster on {faster}."
