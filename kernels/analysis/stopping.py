"""The stopping rule: which pairs of lines need more samples. A pure function of the samples so far.

It may be asked after every visit, since the intervals in stats.py hold however often they are looked at.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from ..common import method
from ..schema.records import Sample
from ..schema.request import Line
from . import stats

Pair = tuple[Line, Line]
"""A line that is compared with nothing is paired with itself."""


class Need(IntEnum):
    NOTHING = 0
    BUDGET = 1
    """More samples, while the budget lasts."""
    OVERTIME = 2
    """More samples even beyond it, since a verdict is within reach or must be confirmed."""


@dataclass(frozen=True)
class Question:
    """What must be known of a pair for it to be settled."""

    margin: float
    precision: float = method.PRECISION
    least_visits: int = method.LEAST_VISITS
    risk: float = method.RISK

    @classmethod
    def verdict_only(cls, margin: float) -> "Question":
        return cls(margin, precision=math.inf, least_visits=1)


def _is_within_reach(blocks: stats.Blocks, question: Question) -> bool:
    """Whether so many blocks lie well beyond the margin, on one side, that more of the same would give a verdict."""
    logs, limit = (
        [each for visit in blocks for each in visit],
        math.log1p(method.MARGINS_WORTH_OVERTIME * question.margin),
    )
    if not 0 < len(logs) < method.BLOCKS_WITHIN_REACH:
        return False
    beyond = max(sum(each > limit for each in logs), sum(each < -limit for each in logs)) / len(logs)
    needed = 1 - (stats.trimmed(method.BLOCKS_WITHIN_REACH, question.risk) or 0) / method.BLOCKS_WITHIN_REACH
    # The share so far may be a standard error too low.
    return beyond + 0.5 / math.sqrt(len(logs)) >= needed


def _could_be_luck(ratio: stats.Estimate, blocks: stats.Blocks, margin: float) -> bool:
    """Whether a difference rests on few blocks, and clears the margin by less than half its interval's width."""
    clearance = max(ratio.low, 1 / ratio.high) / (1 + margin)
    return sum(map(len, blocks)) < method.BLOCKS_FOR_A_NARROW_VERDICT and 1 < clearance**2 < ratio.high / ratio.low


def need(blocks: stats.Blocks, question: Question, is_ratio: bool = True) -> Need:
    figure = stats.estimate(blocks, question.risk)
    if is_ratio and stats.verdict(figure, question.margin) == "unresolved":
        return Need.OVERTIME if _is_within_reach(blocks, question) else Need.BUDGET
    if is_ratio and figure and _could_be_luck(figure, blocks, question.margin):
        return Need.OVERTIME
    is_settled = figure and figure.spread <= question.precision and len(blocks) >= question.least_visits
    return Need.NOTHING if is_settled else Need.BUDGET


def leader(samples: Mapping[Line, Sequence[Sample]], contenders: Collection[Line]) -> Line | None:
    lines = [line for line in samples if line in contenders]
    return lines[stats.ranking([samples[line] for line in lines], 0)[0]] if lines else None


def open_pairs(
    samples: Mapping[Line, Sequence[Sample]],
    bases: Mapping[Line, Line | None],
    contenders: Collection[Line],
    question: Question,
) -> dict[Pair, Need]:
    """Each line's ratio to its base is asked about, and its place against the fastest of the contenders."""
    ratios = {line: base for line, base in bases.items() if base in samples and base and base != line}
    questions: dict[Pair, Question] = dict.fromkeys(ratios.items(), question)
    if first := leader(samples, contenders):
        for line in samples:
            if line != first and (first, line) not in questions:
                questions.setdefault((line, first), replace(question, precision=math.inf))
    needs = {pair: need(stats.paired(*(samples[line] for line in pair)), asked) for pair, asked in questions.items()}
    for line in samples:
        if not any(line in pair for pair in questions):
            needs[line, line] = need(stats.alone(samples[line]), question, is_ratio=False)
    needs = {pair: each for pair, each in needs.items() if each}
    # A line's new samples sharpen its reported ratio only if its base is timed beside it.
    return {(line, ratios[line]): Need.BUDGET for pair in needs for line in pair if line in ratios} | needs
