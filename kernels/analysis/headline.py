"""As much of the account as fits in 140 characters. It says less than the table, and never anything else."""

import itertools
from collections.abc import Callable, Iterator

from ..request import Line
from . import account, environments, places, versions
from .account import Doubt, Group, Namer
from .result import Result

MOST_CHARACTERS = 140


def _short_name(result: Result, line: Line) -> str:
    """Without its backend where no other line has its variant, and cut in the middle if it is long."""
    name, half = line.variant, account.LONGEST_NAME // 2
    if len(name) > account.LONGEST_NAME:
        name = f"{name[:half]}…{name[-half:]}"
    is_unique = sum(other.variant == line.variant for other in result.lines) == 1
    return name if is_unique and not result.is_software(line.backend) else name + result.name(line)[len(line.variant) :]


def _answers(result: Result, groups: list[Group], name: Namer) -> Iterator[list[str]]:
    """From the fullest to the barest. Each holds the ways to say that much, the best first."""
    if between_versions := versions.answers(result):
        yield from ([answer] for answer in between_versions)
        return
    # A stretch of large sizes is worth more than as long a one of small sizes.
    groups = sorted(groups, key=lambda group: (group[0].kind != "win", -len(group), -group[-1].case))
    for count in range(min(3, len(groups)), 0, -1):
        rest = ""
        if kinds := {group[0].kind for group in groups[count:]}:
            rest = "No clear winner elsewhere." if kinds <= {"tie", "unresolved"} else "Elsewhere it varies."
        # A third group is worth neither the figures of the first two nor their places.
        ways, forms = [], list(itertools.product((places.stretch, places.counted), (count, 1, 0)))
        for place, figures in forms[:1] if count == 3 else forms:
            sentences = []
            for position, group in enumerate(groups[:count]):
                where = place(result, [each.case for each in group])
                sentences.append(account.told(result, group, name, where, "largest" if position < figures else "none"))
            ways.append(" ".join([*sentences, rest]))
        yield ways


def _bare_answer(result: Result, groups: list[Group]) -> str:
    if not groups:
        return account.without_an_answer(result)
    wins = sum(len(group) for group in groups if group[0].kind == "win")
    return f"{wins} of {len(result.cases)} cases have a winner." if wins else "No clear winner."


def _candidates(result: Result) -> Iterator[list[str]]:
    """Failures and doubts are always there. The answer gives way to them, and long names give way to both."""
    groups = account.groups(result)
    namers: list[Namer] = [result.name, lambda line: _short_name(result, line)]
    doubts = [account.doubts(result, name) for name in namers]
    answers = [list(_answers(result, groups, name)) for name in namers]
    forms: list[Callable[[Doubt], str]] = [lambda d: d.full, lambda d: d.brief, lambda d: d.bare or d.brief]
    for form in forms:
        for ways in zip(*answers, strict=True):
            for said in zip(*ways, strict=True):
                for answer, own in zip(said, doubts, strict=True):
                    yield [answer, *map(form, own)]
    bare = _bare_answer(result, groups)
    for form in forms:
        yield [bare, *map(form, doubts[-1])]
    for kept in range(len(doubts[-1]) - 1, -1, -1):
        yield [bare, *map(forms[-1], doubts[-1][:kept]), "More doubts below."]


def headline(result: Result) -> str:
    opening = [each.told for each in sorted(environments.alike(result), key=lambda each: each.has_own_copies)[:1]]
    texts = (" ".join(" ".join([*opening, *parts]).split()) for parts in _candidates(result))
    return next(text for text in texts if len(text) <= MOST_CHARACTERS)
