"""Figures in the units that people read, and sizes as people type them."""

import math
import re
from collections.abc import Sequence

Value = bool | int | float | str | tuple
Params = dict[str, Value]

_SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def three_digits(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 999.5 else f"{number:.3g}"


def _scaled(number: float, step: int, units: tuple[str, ...]) -> str:
    for unit in units[:-1]:
        if abs(number) < 999.5:
            return f"{three_digits(number)} {unit}"
        number /= step
    return f"{three_digits(number)} {units[-1]}"


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e9, 1000, ("ns", "µs", "ms", "s"))


def roughly(seconds: float) -> str:
    return f"about {max(5, round(seconds / 5) * 5)} s" if seconds < 57 else f"about {round(seconds / 60)} min"


def shape_list(shapes: Sequence[Sequence[int]]) -> str:
    return "; ".join("×".join(f"{length:,}" for length in shape) or "a scalar" for shape in shapes)


def memory(size: float) -> str:
    return _scaled(size, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def exact_memory(size: int) -> str:
    """In the largest unit that divides it, so that it reads back the same."""
    unit = max((name for name, step in _SUFFIXES.items() if not size % step), key=_SUFFIXES.__getitem__, default="")
    return f"{size // _SUFFIXES.get(unit, 1)} {unit.capitalize()}B"


def error(relative: float) -> str:
    return (
        f"{relative:.2g}"
        if relative >= 0.01 or not relative
        else f"{relative:.1e}".replace("e-0", "e-").replace(".0e", "e")
    )


def bandwidth(bytes_per_second: float) -> str:
    return f"{three_digits(bytes_per_second / 1e9)} GB/s"


def flop_rate(per_second: float) -> str:
    return _scaled(per_second / 1e6, 1000, ("MFLOP/s", "GFLOP/s", "TFLOP/s"))


def share(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.01 else "under 1%"


def factor(ratio: float) -> str:
    if ratio < 0.1:
        return f"{ratio:.2g}×"
    return f"{ratio:.2f}×" if ratio < 2 else f"{ratio:.1f}×" if ratio < 10 else f"{ratio:,.0f}×"


def factor_range(value: float, low: float, high: float) -> str:
    return f"{factor(value)} ({factor(low)} to {factor(high)})"


def change(ratio: float) -> str:
    """A time over another's, as people say it."""
    return f"{factor(ratio)} slower" if ratio >= 1 else f"{factor(1 / ratio)} faster"


def change_range(low: float, high: float) -> str:
    least, most = (change(high), change(low)) if low < 1 else (change(low), change(high))
    return f"{least.removesuffix(most[most.index(' ') :])} to {most}"


def shapes(printed: str) -> str:
    """Shapes as Python prints them, such as 2 × (64, 768), in the page's own numbers."""

    def shape(found: re.Match[str]) -> str:
        lengths = [f"{int(length):,}" for length in re.findall(r"\d+", found[2])]
        size = "×".join(lengths) if len(lengths) > 1 else counted(int(found[2].strip(",") or 1), "value")
        return f"{found[1]} of {size}" if found[1] else size

    return re.sub(r"(?:(\d+) × )?\(([\d, ]*)\)", shape, printed.replace("), ", "); "))


def quoted(name: str) -> str:
    """A name within a sentence. Pages show it as code."""
    return f"“{name}”" if "`" in name else f"`{name}`"


def clipped(text: str, most: int) -> str:
    """Ends after a whole word, unless that would lose much more."""
    return text if len(text) <= most else re.sub(r"\s+\S{0,40}$", "", text[:most]) + "…"


def axis_value(value: Value) -> str:
    """Exact, so that two sizes never read alike."""
    if isinstance(value, str):
        return f'"{value}"' if re.fullmatch(r"-?[\d,.]+|True|False", value) else value
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, tuple):
        return f"({', '.join(axis_value(part) if isinstance(part, tuple) else str(part) for part in value)})"
    if isinstance(value, float):
        return f"{value:.12g}"
    return f"{value:,}"


def span(values: list[Value]) -> str:
    return " to ".join(dict.fromkeys(map(axis_value, (values[0], values[-1]))))


def settings(params: Params) -> str:
    return ", ".join(f"{name} = {axis_value(value)}" for name, value in params.items())


def parse_value(text: str) -> int | float | str:
    """Read 4096, 4Ki, 1e6, 2**20 or 0.5 as a number; anything else stays text."""
    text = text.strip()
    if power := re.fullmatch(r"(\d{1,3})(?:\*\*|\^)(\d{1,2})", text):
        return int(int(power[1]) ** int(power[2]))
    if re.fullmatch(r"[+-]?\d{1,30}", text):
        return int(text)
    digits, suffix = text, ""
    if scaled := re.fullmatch(r"([\d._]+) ?([kmg]i?)", text, re.IGNORECASE):
        digits, suffix = scaled[1], scaled[2].lower()
    try:
        number = float(digits) * _SUFFIXES.get(suffix, 1)
    except ValueError:
        return text
    if not math.isfinite(number):
        return text
    return int(number) if number.is_integer() and (suffix or "." not in text) else number


def parse_bytes(text: str) -> int | None:
    """Read 200MiB, 1.5 GB, 2g or 1e9. None if it is no size."""
    number = parse_value(re.sub(r"\s*b(ytes)?$", "", text.strip(), flags=re.IGNORECASE))
    return None if isinstance(number, str) else round(number)


def score(value: float, beside: float) -> str:
    """With as many digits as tell the two apart, and at least three."""
    digits = next((count for count in range(3, 7) if f"{value:.{count}g}" != f"{beside:.{count}g}"), 3)
    return f"{value:#.{digits}g}".removesuffix(".")


def environment_name(interpreter: str) -> str:
    """The last part of its folder, which is what people call it."""
    folder = re.sub(r"([\\/]\.?venv)?([\\/](bin|Scripts)[\\/]python[\w.]*)?[\\/]?$", "", interpreter)
    return re.split(r"[\\/]", folder)[-1] or folder


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def joined(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)
