"""The comparison file. Reading one never runs its code."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..common.decoding import decoded
from ..common.errors import Refused, first_problem, unknown
from ..schema.backend import Backend
from ..schema.comparison import Comparison, Snippet
from ..schema.request import Python, Request
from .comparison_rules import require_sound

MAX_FILE_BYTES = 2**20
EXAMPLES = Path(__file__).parent / "examples"
SETTINGS = (
    "backends",
    "pythons",
    "card",
    "baseline",
    "clock",
    "cache",
    "tf32",
    "budget",
    "timeout",
    "margin",
    "seed",
    "max_memory",
)
"""The fields of a request that a file may hold beside its comparison."""
_KEYS = (*Comparison.model_fields, *SETTINGS)
_BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_MOVE_UP = "Move it to the top of the file, above any [table]."


class _Interpreters(BaseModel):
    pythons: list[str]


def _require_known_keys(table: dict[str, Any], known: Collection[str], kind: str) -> None:
    for key in table:
        if key not in known:
            raise Refused(f"{key!r} is inside a variant. {_MOVE_UP}") if key in _KEYS else unknown(kind, key, known)


def as_lists(axes: dict[str, Any]) -> dict[str, Any]:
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


def read_request(data: bytes) -> Request:
    """The paths of its interpreters are as the file gives them."""
    if len(data) > MAX_FILE_BYTES:
        raise Refused("The comparison is over 1 MiB. Make big inputs with code instead of listing them.")
    table = _table(data)
    _require_known_keys(table, _KEYS, "key")
    for variant in _tables(table, "variants"):
        _require_known_keys(variant, Snippet.model_fields, "variant key")
    for case in _tables(table, "cases"):
        for key in case.keys() & {"inputs", "check", "compare", "title", "sweep", "grad", "host"}:
            raise Refused(f"{key!r} is inside a case. {_MOVE_UP}")
    if isinstance(axes := table.get("axes"), dict):
        for key in ("inputs", "check", "compare", "title"):
            if isinstance(axes.get(key), str | bool):
                raise Refused(f"{key!r} is under [axes]. {_MOVE_UP}")
        table["axes"] = as_lists(axes)
    for key in ("sweep", "grad", "host", "backends", "pythons"):
        if isinstance(table.get(key), str):
            table[key] = [table[key]]
    if isinstance(check := table.get("check"), str) and check.lower() not in ("any-order", "shape", *_BOOLEAN_WORDS):
        raise unknown("check", check, ["true", "false", "any-order", "shape"])
    settings = {key: table.pop(key) for key in SETTINGS if key in table}
    try:
        comparison, given = Comparison.model_validate(table), _Interpreters(pythons=settings.pop("pythons", [])).pythons
        pythons = [Python(given=each, path=each) for each in given]
        own = {"dtype": comparison.dtype, "threads": comparison.threads}
        request = Request.model_validate({"comparison": comparison, "pythons": pythons, **own, **settings})
    except ValidationError as error:
        raise Refused(f"In the comparison, {first_problem(error)}. See docs/reference.md for the format.") from None
    require_sound(comparison)
    for name in request.backends:
        Backend.parse(name)
    return request


def read_comparison(data: bytes) -> Comparison:
    comparison = read_request(data).comparison
    assert comparison
    return comparison


def read_request_file(path: Path) -> Request:
    try:
        with path.open("rb") as file:
            return read_request(file.read(MAX_FILE_BYTES + 1)).changed(folder=str(path.absolute().parent))
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def write_comparison(comparison: Comparison, **settings: Any) -> str:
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
    return tomlkit.dumps(table | settings)


def write_request(request: Request) -> str:
    """The whole race: its comparison, and each setting that is not the usual one."""
    assert request.comparison
    settings = request.model_dump(mode="json", include=set(SETTINGS), exclude_defaults=True)
    settings |= {"pythons": [python.given for python in request.pythons]} if request.pythons else {}
    own = {"dtype": request.dtype, "threads": request.threads}
    return write_comparison(request.comparison.model_copy(update=own), **settings)


def examples() -> dict[str, Comparison]:
    found = (read_comparison(path.read_bytes()) for path in sorted(EXAMPLES.glob("*.toml")))
    return {comparison.title: comparison for comparison in found}
