"""As much of the account as fits in a line or two. It says less than the table, and never anything else."""

import itertools
from collections.abc import Callable, Iterator

from ..common import units
from ..schema.request import Line
from . import account, environments, leaderboard, places, recipe_answers, versions
from .account import Doubt, Group, Namer
from .cautions import Caution, warnings
from .result import Result
from .standing import TOO_CLOSE

MOST_CHARACTERS = 140
_MOST_ON_A_PAGE = 200


def _short_name(result: Result, line: Line) -> str:
    """Without its framework where no other line has its variant, and cut in the middle if it is long."""
    name, half = line.variant, account.LONGEST_NAME // 2
    name = units.quoted(f"{name[:half]}…{name[-half:]}" if len(name) > account.LONGEST_NAME else name)
    is_unique = sum(other.variant == line.variant for other in result.lines) == 1
    if is_unique and not result.is_software(line.backend):
        return name
    return result.name(line).replace(units.quoted(line.variant), name)


def _about_the_rest(result: Result, groups: list[Group]) -> str:
    kinds, cases = {group[0].kind for group in groups}, f"{result.case_noun}s"
    if kinds - {"tie", "unresolved"}:
        return f"Others lead at other {cases}."
    states = [words for kind, words in (("tie", "ties"), ("unresolved", TOO_CLOSE)) if kind in kinds]
    return f"Other {cases} are {' or '.join(states)}." if states else ""


def _answers(result: Result, groups: list[Group], name: Namer) -> Iterator[list[str]]:
    """From the fullest to the barest. Each holds the ways to say that much, the best first."""
    if between_versions := versions.answers(result):
        yield from ([answer] for answer in between_versions)
        return
    # A stretch of large sizes is worth more than as long a one of small sizes.
    groups = sorted(groups, key=lambda group: (group[0].kind != "win", -len(group), -group[-1].case))
    for count in range(min(3, len(groups)), 0, -1):
        rest = _about_the_rest(result, groups[count:])
        # A third group is worth neither the figures of the first two nor their places.
        ways, forms = [], list(itertools.product((places.stretch, places.counted), (count, 1, 0)))
        for place, figures in forms[:1] if count == 3 else forms:
            sentences = []
            for position, group in enumerate(groups[:count]):
                where = place(result, [each.case for each in group])
                sentences.append(account.told(result, group, name, where, "largest" if position < figures else "none"))
            ways += [" ".join([*sentences, rest]), *([" ".join(sentences)] if place is places.stretch else [])]
        yield ways


def _bare_answer(result: Result, groups: list[Group]) -> str:
    if not groups:
        return account.without_an_answer(result)
    wins = sum(len(group) for group in groups if group[0].kind == "win")
    return f"There is a winner at {wins} of {len(result.cases)} {result.case_noun}s." if wins else "No variant wins."


def _of_a_model(result: Result, cautions: list[Caution]) -> Iterator[list[str]]:
    doubts = account.doubts(result, result.name, cautions)
    for said in ([doubt.full for doubt in doubts], ["See the warnings."] * bool(doubts)):
        yield from ([answer, *said] for answer in recipe_answers.answers(result))
    yield ["See the recipes and the warnings."]


def _of_candidates(result: Result, cautions: list[Caution]) -> Iterator[list[str]]:
    """The leader is always named, and a doubt about it is the last to give way."""
    answers, leading = leaderboard.answers(result), leaderboard.leaders(result)
    theirs = [each for each in cautions if not each.lines or leading.intersection(each.lines)]
    if leaderboard.cannot_be_judged(result):  # No warning could change that answer.
        yield answers
    if not any(point.line.variant in result.candidates for point in result.timed):  # Noise made none wrong.
        theirs, cautions = ([each for each in own if each.lines] for own in (theirs, cautions))
    doubts = account.doubts(result, result.name, theirs)
    for said in (
        [each.full for each in doubts],
        [each.brief for each in doubts],
        [each.bare or each.brief for each in doubts],
    ):
        yield from ([answer, *said, "See the warnings." * (theirs != cautions)] for answer in answers)
    for tally in (leaderboard.tally(result), ""):
        yield from ([answer, tally, "But see the warnings." * bool(cautions)] for answer in answers)


def _candidates(result: Result, cautions: list[Caution]) -> Iterator[list[str]]:
    """Failures and doubts are always there. The answer gives way to them, and long names give way to both."""
    if result.request.seeks_speed_ups:
        yield from _of_a_model(result, cautions)
    if result.candidates and result.timed:
        yield from _of_candidates(result, cautions)
        yield ["See the table and the warnings."]
    groups = account.groups(result)
    namers: list[Namer] = [result.name, lambda line: _short_name(result, line)]
    doubts = [account.doubts(result, name, cautions) for name in namers]
    answers = [list(_answers(result, groups, name)) for name in namers]
    forms: list[Callable[[Doubt], str]] = [lambda d: d.full, lambda d: d.brief, lambda d: d.bare or d.brief]
    for form in forms:
        for ways in zip(*answers, strict=True):
            for said, own in zip(ways, doubts, strict=True):
                yield from ([answer, *map(form, own)] for answer in said)
    bare = _bare_answer(result, groups)
    for form in forms:
        yield [bare, *map(form, doubts[-1])]
    for kept in range(len(doubts[-1]) - 1, -1, -1):
        yield [bare, *map(forms[-1], doubts[-1][:kept]), "See the warnings."]


def headline(result: Result, above_warnings: bool = False) -> str:
    """A page has room for more, and shows the warnings right under it. Only those about a result are repeated."""
    cautions = [each for each in warnings(result) if each.lines or not above_warnings]
    opening = [each.told for each in sorted(environments.alike(result), key=lambda each: each.has_own_copies)[:1]]
    texts = (" ".join(" ".join([*opening, *parts]).split()) for parts in _candidates(result, cautions))
    return next(text for text in texts if len(text) <= (_MOST_ON_A_PAGE if above_warnings else MOST_CHARACTERS))
