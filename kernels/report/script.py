"""A Python script that repeats a run without Kernel Race. It is built from the source that the run stored."""

import inspect
import pprint
import re
from pathlib import Path

from ..analysis.result import Result
from ..backend import Backend
from ..model.errors import Refused
from ..model.messages import runs_backward
from ..subjects import subject_of

_HARNESS = Path(__file__).with_name("script_harness.py.txt")


def _not_repeated(result: Result) -> list[str]:
    found = [f"{point.line.variant} had a process of its own" for point in result.ok if point.measured.own_worker]
    found += [f"{point.line.variant} ran with {point.ran_with}" for point in result.ok if point.ran_with]
    found += [f"{point.line.variant} was waited for" for point in result.ok if point.measured.facts.returns_early]
    if any(map(runs_backward, result.cases)):
        found.append("the run timed backward passes, and this script times only the code as written")
    if result.environments:
        found.append(f"the run used {', '.join(result.environments.values())}, and this script only its own Python")
    if result.header.tolerance is not None:
        found.append(f"the run's tolerance was {result.header.tolerance:g}")
    return list(dict.fromkeys(found))


def to_script(result: Result) -> str:
    request = result.request
    points = {point.line.in_environment(0): point for point in result.ok}
    keys = {line: (line.variant, Backend.parse(line.backend).framework) for line in points}
    if not points:
        raise Refused("No variant ran, so there is nothing for a script to repeat. Export a run that has timings.")
    try:
        texts, functions = subject_of(request).script_parts(result.header, set(keys.values()))
    except (SyntaxError, ValueError):
        raise Refused("The run's stored code is damaged, so it cannot become a script.") from None
    # Like a worker, the script is shown one card, so it leaves out the lines of any further card.
    cards = {line: Backend.parse(line.backend).card for line in keys if ":cuda" in line.backend}
    card = next(iter(cards.values()), 0)
    keys = {line: key for line, key in keys.items() if cards.get(line, card) == card}
    checks = {point.measured.facts.check for point in result.ok}
    settings = {
        "TITLE": result.title,
        "CASES": result.cases,
        "DTYPE": request.dtype,
        "SEED": request.seed,
        "TF32": request.tf32,
        "ON_HOST": result.header.on_host,
        "CHECK": checks <= {"passed", "reference"},
        "FOLDER": request.folder,
        "NOT_REPEATED": _not_repeated(result),
        "ANY_ORDER": any(point.measured.facts.order_kept is not None for point in result.ok),
    }
    lines = "".join(
        f"    ({line.variant!r}, {line.backend!r}, {functions[key]}),\n"
        for line, key in keys.items()
        if key in functions
    )
    used = {Backend.parse(line.backend).family: Backend.parse(line.backend).traits for line in keys}
    texts += dict.fromkeys(inspect.getsource(part).rstrip() for each in used.values() for part in each.script)
    openers = ", ".join(f"{name!r}: {each.script[-1].__name__}" for name, each in used.items())
    variables = {name: value for each in used.values() for name, value in each.environment.items() if value}
    variables |= {name: str(request.threads or 1) for each in used.values() for name in each.thread_variables}
    opening, _, harness = _HARNESS.read_text(encoding="utf-8").partition("# SOURCE\n")
    imports = [text for text in texts if re.fullmatch(r"(import|from) .*", text)]
    parts = [
        opening.replace("THREAD_COUNT", str(request.threads or 1))
        .replace("CARD_NUMBER", str(card))
        .replace("VARIABLES", repr(variables))
        .rstrip(),
        "\n".join(text for text in imports if text not in opening),
        "\n".join(f"{name} = {pprint.pformat(value, width=110, sort_dicts=False)}" for name, value in settings.items()),
        *(text for text in texts if text not in imports),
        f"OPENERS = {{{openers}}}",
        f"LINES = [\n{lines}]",
        harness.lstrip(),
    ]
    return "\n\n\n".join(filter(None, parts))
