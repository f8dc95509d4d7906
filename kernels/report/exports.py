"""A run in each format that can be handed over."""

import csv
import io
from collections.abc import Callable
from typing import NamedTuple

from ..analysis.cautions import cautions
from ..analysis.finding import finding
from ..analysis.result import Result
from ..model.errors import unknown
from ..model.records import Run
from . import archive, tables, text
from .document import Section, to_html
from .script import to_script
from .summary import point_json

_COLUMNS = ("variant", "backend", "software", "outcome", "reason", "check", "preallocated", "samples", "median_s")


def to_csv(result: Result) -> str:
    """One row per point, in seconds."""
    out, request = io.StringIO(), result.request
    writer = csv.writer(out)
    columns = ["run", "title", "dtype", "clock", "cache", "device", *_COLUMNS]
    columns += ["ci_low_s", "ci_high_s", "first_call_s", "ratio", "ratio_ci_low", "ratio_ci_high", "verdict"]
    axes = [axis for axis in result.sizes[0] if axis != "dtype"]
    writer.writerow(map(text.spreadsheet, [*(f"axis_{axis}" if axis in columns else axis for axis in axes), *columns]))
    for point in result.points:
        fields, backend = point_json(result, point), result.backends.get(point.line.backend)
        row = [*(point.params[axis] for axis in axes), result.header.run, result.title, request.dtype_at(point.params)]
        row += [request.clock, request.cache, (backend and backend.device) or "", *(fields[name] for name in _COLUMNS)]
        row += [*(fields["ci_s"] or ["", ""]), fields["first_call_s"], fields["ratio"]]
        writer.writerow(map(text.spreadsheet, [*row, *(fields["ratio_ci"] or ["", ""]), fields["verdict"]]))
    return out.getvalue()


def _markdown_table(rows: list[tables.Row]) -> str:
    if not rows:
        return ""
    header, *body = ([text.markdown(cell) for cell in cells] for cells in [rows[0], *(row.values() for row in rows)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *body])


def to_markdown(result: Result) -> str:
    warnings = [f"Warning: {caution.message} {caution.remedy}" for caution in cautions(result)]
    parts = [
        f"### {text.markdown(result.title)}",
        text.markdown(finding(result)),
        _markdown_table(tables.timings(result)),
        _markdown_table(tables.not_run(result)),
        *map(text.markdown, [result.run.notes.note, f"{result.what_ran()} · {result.how_it_ran()}"]),
        *map(text.markdown, tables.remarks(result) + warnings),
        "\n".join(f"- {text.markdown(': '.join(row.values()))}" for row in tables.provenance(result)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _html(result: Result) -> str:
    return to_html(result.title, [Section(finding=finding(result), text=result.run.notes.note, results=[result])])


class Format(NamedTuple):
    description: str
    extension: str
    mime: str
    write: Callable[[Result], str]


FORMATS = {
    "html": Format("Report that opens offline", "html", "text/html", _html),
    "markdown": Format("Markdown table", "md", "text/markdown", to_markdown),
    "csv": Format("CSV", "csv", "text/csv", to_csv),
    "json": Format("JSON with the raw samples", "json", "application/json", archive.to_json),
    "script": Format("Standalone Python script", "py", "text/x-python", to_script),
}


def export(run: Run, format_name: str, baseline: str = "") -> bytes:
    if format_name not in FORMATS:
        raise unknown("format", format_name, FORMATS)
    return FORMATS[format_name].write(Result(archive.shareable(run), baseline)).encode()
