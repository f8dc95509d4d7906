"""The comparison file. Reading one never runs its code."""

import json
import keyword
import math
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from .. import frameworks
from ..experiment import DTYPES
from ..model.comparison import Comparison, Snippet
from ..model.errors import Refused, first_problem, unknown
from ..model.units import Value

FRAMEWORKS = tuple(name for name, each in frameworks.registry().items() if each.in_comparisons and not each.variants_of)
MAX_FILE_BYTES = 2**20
EXAMPLES = Path(__file__).parent / "examples"
MODULE_NAMES = {name for framework in FRAMEWORKS for name in frameworks.registry()[framework].names} - {"xp"}
_RESERVED = {"np", "rng", *MODULE_NAMES}


def require_sound(comparison: Comparison) -> None:
    if not comparison.variants:
        raise Refused("The comparison has no variants. Add one, with a name, a framework and code.")
    seen: set[tuple[str, str]] = set()
    for snippet in comparison.variants:
        if snippet.framework not in FRAMEWORKS:
            raise unknown("framework", snippet.framework, FRAMEWORKS)
        if not snippet.name.strip() or not snippet.code:
            raise Refused(f"Variant {len(seen) + 1} lacks a name or code. Fill in both, or remove it.")
        if (snippet.name, snippet.framework) in seen:
            raise Refused(f"Two {snippet.framework} variants are named {snippet.name!r}. Rename one.")
        seen.add((snippet.name, snippet.framework))
    for name, values in comparison.axes.items():
        if not name.isidentifier() or keyword.iskeyword(name) or name in _RESERVED:
            raise Refused(f"An axis cannot be named {name!r}. Use a free Python name, such as n or rows.")
        if not values:
            raise Refused(f"Axis {name} has no values. List at least one, such as {name} = [1024].")
        for value in values:
            accept(comparison, name, value)


def accept(comparison: Comparison, axis: str, value: Value) -> Value:
    """Hold a value from a flag or a link to the kind that the file lists."""
    if axis not in comparison.axes:
        raise unknown("axis", axis, comparison.axes)
    listed = comparison.axes[axis]
    if axis == "dtype" and value not in DTYPES:
        raise unknown("dtype", value, DTYPES)
    if isinstance(value, float) and not math.isfinite(value):
        raise Refused(f"{axis} cannot be {value}. Use a finite number.")
    if all(isinstance(other, str) for other in listed):
        return str(value)
    if all(isinstance(other, bool) for other in listed) and str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    if isinstance(value, str) and not any(isinstance(other, str) for other in listed):
        raise Refused(f"{axis} cannot be {value[:80]!r}. This axis holds numbers.")
    if not isinstance(value, str) and value <= 0 and all(type(other) is int and other > 0 for other in listed):
        raise Refused(f"{axis} cannot be {value}. Use a size of 1 or more, or list that value in the file.")
    return value


def _decode(data: bytes) -> str:
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise Refused(f"Line {line} of the comparison is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _require_known_keys(table: object, model: type[BaseModel], kind: str) -> None:
    for key in table if isinstance(table, dict) else ():
        if key not in model.model_fields:
            if key in Comparison.model_fields:
                raise Refused(f"{key!r} is inside a variant. Move it to the top of the file, above any [table].")
            raise unknown(kind, key, model.model_fields)


def _listed(axes: dict[str, Any]) -> dict[str, Any]:
    return {name: values if isinstance(values, list) else [values] for name, values in axes.items()}


def read_comparison(data: bytes) -> Comparison:
    if len(data) > MAX_FILE_BYTES:
        raise Refused("The comparison is over 1 MiB. Make big inputs with code instead of listing them.")
    try:
        table: dict[str, Any] = tomllib.loads(_decode(data))
    except (ValueError, RecursionError) as error:
        raise Refused(f"The comparison is not valid TOML: {error}. Correct it there.") from None
    _require_known_keys(table, Comparison, "key")
    for variant in table["variants"] if isinstance(table.get("variants"), list) else ():
        _require_known_keys(variant, Snippet, "variant key")
    if isinstance(axes := table.get("axes"), dict):
        for key in ("inputs", "check", "title"):
            if isinstance(axes.get(key), str | bool):
                raise Refused(f"{key!r} is under [axes]. Move it to the top of the file, above any [table].")
        table["axes"] = _listed(axes)
    try:
        comparison = Comparison.model_validate(table)
    except ValidationError as error:
        raise Refused(f"In the comparison, {first_problem(error)}. See docs/command-line.md for the format.") from None
    require_sound(comparison)
    return comparison


def read_axes(text: str) -> dict[str, list[Value]]:
    """The lines of an [axes] table, as the Playground edits them."""
    try:
        return Comparison(axes=_listed(tomllib.loads(text)), variants=[]).axes
    except (ValueError, RecursionError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise Refused(
            f'The axes cannot be read: {cause}. Write lines like n = [16, 256] or order = ["C", "F"].'
        ) from None


def write_axes(axes: dict[str, list[Value]]) -> str:
    names = {name: name if name.isascii() else f'"{name}"' for name in axes}
    return "\n".join(f"{names[name]} = {json.dumps(values, ensure_ascii=False)}" for name, values in axes.items())


def read_comparison_file(path: Path) -> Comparison:
    try:
        with path.open("rb") as file:
            return read_comparison(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def write_comparison(comparison: Comparison) -> str:
    import tomlkit  # Only the Playground writes, so a server without it can still run.

    def code(text: str) -> Any:
        if "\n" not in text:
            return text
        body = tomlkit.string(f"#{text}\n", multiline=True).as_string().removeprefix('"""#')
        return tomlkit.value(f'"""\n{body}')  # Starts on a line of its own, as people write it.

    table = comparison.model_dump(exclude_defaults=True) | {"inputs": code(comparison.inputs)}
    for variant in table["variants"]:
        variant.update({key: code(variant[key]) for key in ("setup", "code") if key in variant})
    return tomlkit.dumps(table)


def examples() -> dict[str, Comparison]:
    found = (read_comparison_file(path) for path in sorted(EXAMPLES.glob("*.toml")))
    return {comparison.title: comparison for comparison in found}
