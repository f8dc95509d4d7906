"""The comparison file. Reading one never runs its code."""

import json
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..model.cases import Sweep
from ..model.comparison import Comparison, Snippet
from ..model.decoding import decoded
from ..model.errors import Refused, first_problem, unknown
from ..model.units import Params
from ..request import Request
from .comparison_rules import require_sound

MAX_FILE_BYTES = 2**20
EXAMPLES = Path(__file__).parent / "examples"
_BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_MOVE_UP = "Move it to the top of the file, above any [table]."


def _require_known_keys(table: object, model: type[BaseModel], kind: str) -> None:
    for key in table if isinstance(table, dict) else ():
        if key not in model.model_fields:
            if key in Comparison.model_fields:
                raise Refused(f"{key!r} is inside a variant. {_MOVE_UP}")
            raise unknown(kind, key, model.model_fields)


def _listed(axes: dict[str, Any]) -> dict[str, Any]:
    return {name: values if isinstance(values, list) else [values] for name, values in axes.items()}


def _remedy_for(text: str) -> str:
    """For the two ways in which text copied from a web page is not TOML."""
    if text.lstrip().startswith("```"):
        return "Remove the ``` lines around it, which are Markdown's."
    if "\N{NO-BREAK SPACE}" in text:
        line = text[: text.index("\N{NO-BREAK SPACE}")].count("\n") + 1
        return f"Line {line} has a no-break space, as copied text often does. Replace those with plain spaces."
    return "Correct it there."


def _table(data: bytes) -> dict[str, Any]:
    try:
        text = decoded(data)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Refused(f"Line {line} of the comparison is not UTF-8 text. Save the file as UTF-8.") from None
    try:
        return {"variants": []} | tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refused(f"The comparison is not valid TOML: {error}. {_remedy_for(text)}") from None


def _tables(table: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = table.get(key, [])
    if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
        raise Refused(f"{key} must be a list of tables. Start each one with [[{key}]], in double brackets.")
    return found


def read_comparison(data: bytes) -> Comparison:
    if len(data) > MAX_FILE_BYTES:
        raise Refused("The comparison is over 1 MiB. Make big inputs with code instead of listing them.")
    table = _table(data)
    _require_known_keys(table, Comparison, "key")
    for variant in _tables(table, "variants"):
        _require_known_keys(variant, Snippet, "variant key")
    for case in _tables(table, "cases"):
        for key in case.keys() & {"inputs", "check", "compare", "title", "sweep", "grad", "host"}:
            raise Refused(f"{key!r} is inside a case. {_MOVE_UP}")
    if isinstance(axes := table.get("axes"), dict):
        for key in ("inputs", "check", "compare", "title"):
            if isinstance(axes.get(key), str | bool):
                raise Refused(f"{key!r} is under [axes]. {_MOVE_UP}")
        table["axes"] = _listed(axes)
    for key in ("sweep", "grad", "host"):
        if isinstance(table.get(key), str):
            table[key] = [table[key]]
    if isinstance(check := table.get("check"), str) and check.lower() not in ("any-order", "shape", *_BOOLEAN_WORDS):
        raise unknown("check", check, ["true", "false", "any-order", "shape"])
    try:
        comparison = Comparison.model_validate(table)
    except ValidationError as error:
        raise Refused(f"In the comparison, {first_problem(error)}. See docs/own-code.md for the format.") from None
    require_sound(comparison)
    return comparison


def _cause(error: Exception) -> str:
    return first_problem(error) if isinstance(error, ValidationError) else str(error)


def read_axes(text: str) -> Sweep:
    """The lines of an [axes] table, as the Playground edits them."""
    try:
        return Comparison(axes=_listed(tomllib.loads(text)), variants=[]).axes
    except (ValueError, RecursionError) as error:
        remedy = 'Write lines like n = [16, 256] or order = ["C", "F"].'
        raise Refused(f"The axes cannot be read: {_cause(error)}. {remedy}") from None


def read_cases(text: str) -> list[Params]:
    """Named cases as the Playground edits them, one a line."""
    try:
        cases = tomllib.loads(text)
        for name, values in cases.items():
            if not isinstance(values, dict):
                raise ValueError(f"the values of {name!r} are not in braces")
        return Comparison(cases=[{"name": name, **values} for name, values in cases.items()], variants=[]).cases
    except (ValueError, RecursionError) as error:
        remedy = 'Write lines like "small" = { tokens = 512, hidden = 768 }.'
        raise Refused(f"The cases cannot be read: {_cause(error)}. {remedy}") from None


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _assignment(name: str, value: object) -> str:
    return f"{name if name.isascii() else _literal(name)} = {_literal(value)}"


def write_axes(axes: Sweep) -> str:
    return "\n".join(_assignment(name, values) for name, values in axes.items())


def write_cases(cases: list[Params]) -> str:
    def values(case: Params) -> str:
        return ", ".join(_assignment(axis, value) for axis, value in case.items() if axis != "name")

    return "\n".join(f"{_literal(case['name'])} = {{ {values(case)} }}" for case in cases)


def read_comparison_file(path: Path) -> Comparison:
    try:
        with path.open("rb") as file:
            return read_comparison(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def write_comparison(comparison: Comparison) -> str:
    import tomlkit  # No run needs it, so a server without it can still run.

    def code(text: str) -> Any:
        if "\n" not in text:
            return text
        body = tomlkit.string(f"#{text}\n", multiline=True).as_string().removeprefix('"""#')
        return tomlkit.value(f'"""\n{body}')  # Starts on a line of its own, as people write it.

    table = comparison.model_dump(mode="json", exclude_defaults=True) | {"inputs": code(comparison.inputs)}
    table |= {"compare": code(comparison.compare)} if comparison.compare else {}
    for variant in table["variants"]:
        variant.update({key: code(variant[key]) for key in ("setup", "code") if key in variant})
    return tomlkit.dumps(table)


def write_request(request: Request, file_name: str) -> str:
    """Its comparison, with its dtype and threads. What a file cannot hold is in a comment, as a command."""
    assert request.comparison
    flags = [f"--backend {name}" for name in request.backends] + (["--tf32"] if request.tf32 else [])
    flags += [f"--python {python.given!r}" for python in request.pythons]
    given = request.model_dump(include={"clock", "cache", "budget", "timeout", "margin", "seed"}, exclude_defaults=True)
    flags += [f"--{name} {value}" for name, value in given.items()]
    comment = f"# As it was set up: kernelrace run {file_name} {' '.join(flags)}\n" if flags else ""
    own = {"dtype": request.dtype, "threads": request.threads}
    return comment + write_comparison(request.comparison.model_copy(update=own))


def examples() -> dict[str, Comparison]:
    found = (read_comparison_file(path) for path in sorted(EXAMPLES.glob("*.toml")))
    return {comparison.title: comparison for comparison in found}
