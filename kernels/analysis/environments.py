"""What a run's Python environments hold: whether two hold the same, and which of another run's each one is."""

from collections.abc import Callable
from typing import NamedTuple

from .result import Result

# They install packages, and no raced code runs them.
_TOOLS = ("pip", "setuptools", "wheel", "uv")


class Sameness(NamedTuple):
    """Two environments that ran the same code."""

    told: str
    has_own_copies: bool


def numbers(result: Result) -> list[int]:
    return sorted({line.backend.python for line in result.lines})


def interpreter(result: Result, number: int) -> str:
    """As the user gave it. Empty for the one that runs Kernel Race."""
    return next((facts.python for facts in result.backends.values() if facts.name.python == number), None) or ""


def contents(result: Result, number: int) -> dict[str, str]:
    """Its versions, and a hash of each package of the user's."""
    facts = (facts for facts in result.backends.values() if facts.name.python == number)
    versions = next((each.versions for each in facts), {}) if number else result.header.machine.versions
    own = {f"code of {name}": each.content[:12] for name, each in result.packages[number].items() if each.is_users}
    return {name: version for name, version in versions.items() if name not in _TOOLS} | own


def _sameness(result: Result, number: int, other_number: int) -> Sameness | None:
    one, other = result.packages[number], result.packages[other_number]
    ours, theirs = contents(result, number), contents(result, other_number)
    if not one or one.keys() != other.keys() or ours.get("python") != theirs.get("python"):
        return None
    if any(one[name].content != other[name].content and one[name].place != other[name].place for name in one):
        return None
    labels = f"{result.environments[number][-20:]} and {result.environments[other_number][-20:]}"
    names = "Both environments" if len(result.request.pythons) == 2 else labels
    users = [name for name in one if one[name].is_users or other[name].is_users]
    # A library that is loaded and never imported, such as a BLAS, can differ too.
    has_same_versions = all(theirs.get(name, version) == version for name, version in ours.items())
    if not (users or has_same_versions):
        return None
    apart = [name for name in users or one if one[name].place != other[name].place]
    if any(not (one[name].is_lent or other[name].is_lent) for name in apart):
        return Sameness(f"{names} hold the same code and versions.", True) if has_same_versions else None
    if apart:
        return Sameness(f"{names} ran the same code, and one has no {apart[0][:25]} of its own.", False)
    return Sameness(f"{names} ran one and the same copy of {(users or list(one))[0][:25]}.", False)


def alike(result: Result) -> list[Sameness]:
    """Each raced environment that holds what the baseline's does."""
    base, raced = result.base_environment or 1, range(1, len(result.request.pythons) + 1)
    return [each for number in raced if number != base and (each := _sameness(result, *sorted((base, number))))]


def shared_packages(result: Result) -> list[str]:
    """Those of the user's that all environments import from one place."""
    first, *rest = [packages for packages in result.packages.values() if packages] or [{}]
    return [
        name
        for name, each in first.items()
        if rest and each.is_users and all(name in other and other[name].place == each.place for other in rest)
    ]


def counterparts(first: Result, second: Result) -> dict[int, int]:
    """For each environment of the first run, the same one in the second. Their order says nothing."""

    def path(result: Result, number: int) -> str:
        pythons = result.request.pythons
        return pythons[number - 1].path if 0 < number <= len(pythons) else interpreter(result, number)

    def hold_the_same(one: int, other: int) -> bool:
        ours, theirs = contents(first, one), contents(second, other)
        shared = ours.keys() & theirs.keys()
        return bool(shared) and all(ours[name] == theirs[name] for name in shared)

    tests: list[Callable[[int, int], bool]] = [
        lambda one, other: path(first, one) == path(second, other),
        hold_the_same,
        lambda one, other: interpreter(first, one) == interpreter(second, other),
        lambda *_: True,  # The last one left on each side, as when one run is of the old version and one of the new.
    ]
    found: dict[int, int] = {}
    for is_same in tests:
        left = [number for number in numbers(second) if number not in found.values()]
        pairs = [(one, other) for one in numbers(first) if one not in found for other in left if is_same(one, other)]
        found |= {one: other for one, other in pairs if sum(one == a or other == b for a, b in pairs) == 1}
    return found
