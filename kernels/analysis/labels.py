"""Names each of a run's Python environments by what sets it apart, such as torch 2.13."""

import re

from ..common import units
from ..schema.records import BackendFacts, Header

_OWN = "this Python"


def _shortened(versions: list[str]) -> list[str]:
    """To as few parts as tell the different ones apart, and at least two."""
    cuts = ([".".join(version.split(".")[:count]) for version in versions] for count in (2, 3))
    return next((cut for cut in cuts if len(set(cut)) == len(set(versions))), versions)


def _telling_packages(header: Header, backends: list[BackendFacts], packages: list[str]) -> list[str]:
    """The raced frameworks first, then what the code names, then what everything rests on."""
    raced = [package for facts in backends for package in facts.name.traits.packages]
    code = " ".join([header.inputs_code, *(text for each in header.sources for text in [each.code, *each.support])])
    words = set(re.findall(r"\w+", code.lower()))
    return [*raced, *(name for name in packages if name.replace("-", "_") in words), "numpy", "python"]


def environment_labels(header: Header, backends: list[BackendFacts]) -> dict[int, str]:
    """By number. Empty where every line ran in the environment of Kernel Race itself."""
    if not any(facts.python for facts in backends):
        return {}
    homes = dict(sorted({facts.name.python: facts for facts in backends}.items()))
    given = [facts.python or _OWN for facts in homes.values()]
    versions = [facts.versions if facts.python else header.machine.versions for facts in homes.values()]
    for package in _telling_packages(header, backends, list(versions[-1])):
        found = [each.get(package, "") for each in versions]
        if all(found) and len(set(found)) == len(found):
            return {number: f"{package} {version}" for number, version in zip(homes, _shortened(found), strict=True)}
    last_parts = list(map(units.environment_name, given))
    names = next((each for each in (last_parts, given) if len(set(each)) == len(each)), None)
    return dict(zip(homes, names or [f"environment {number}" for number in homes], strict=True))
