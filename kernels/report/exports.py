"""A run in each format that can be handed over."""

import json
from collections.abc import Callable
from typing import NamedTuple

from ..analysis import tuned_code, tuning
from ..analysis.account import finding
from ..analysis.cautions import warnings
from ..analysis.headline import headline
from ..analysis.recipes import Recipe, recipes
from ..analysis.result import Result
from ..common.errors import Refused, unknown
from ..schema.records import FORMAT, Run
from ..schema.request import Line
from ..storage import archive
from ..storage.sharing import shareable
from ..subjects.comparison_file import write_request
from . import real_calls, recipe_captions, tables, text, tuning_view, why_view
from .document import Section, to_html
from .frame import frame
from .naming import captions, file_stem
from .script import to_script
from .summary import summary
from .trace import to_trace


def to_csv(result: Result) -> str:
    """One row per point, in seconds."""
    table = frame(result)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(lambda cell: str(text.spreadsheet(cell)), na_action="ignore")
    return str(table.to_csv(index=False, lineterminator="\r\n"))


def to_json(result: Result) -> str:
    """The figures come first for readers. An import ignores them, and derives its own from `stored`."""
    stored = result.run.model_dump(mode="json")
    document = json.dumps({"kernelrace": FORMAT, **summary(result), "stored": stored}, separators=(",", ":"))
    if len(document) > archive.MAX_BYTES:
        raise Refused("The run is too large for an export that could be imported. Copy its folder instead.")
    return document


def _cell(words: str) -> str:
    """A bar ends a cell even within code, so code that has one is shown as text."""
    return text.markdown(words) if "|" in words else text.prose(words)


def markdown_table(rows: list[tables.Row]) -> str:
    if not rows:
        return ""
    header, *body = (list(map(_cell, cells)) for cells in [rows[0], *(row.values() for row in rows)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *body])


def _code(result: Result) -> str:
    """As it can be raced again: a comparison as its file, anything else as its definitions."""
    header, request = result.header, result.request
    if request.comparison:
        hashes = [f"# {name!r} had the SHA-256 {digest!r}" for name, digest in result.modules.items()]
        return text.fenced(
            "\n".join([*hashes, write_request(request.changed(pythons=[], backends=[], card=0, baseline=""))]), "toml"
        )
    if request.model:
        parts = [f"{text.markdown(each.name)}\n\n{text.fenced(each.source, 'python')}" for each in request.candidates]
        return "\n\n".join([text.fenced(request.model.source, "python"), *parts])
    parts = [header.inputs_code, *header.inputs_source, *header.reference_source]
    for source in header.sources:
        parts += [*source.support, f"# {source.variant!r} on {source.framework!r}\n{source.code}"]
    return text.fenced("\n\n\n".join(dict.fromkeys(filter(None, parts))), "python")


def _recipe(result: Result, recipe: Recipe) -> list[str]:
    heading, about = recipe_captions.heading(result, recipe), recipe_captions.about(result, recipe)
    told = f"**{text.markdown(heading)}**. {text.markdown(about)} {text.prose(recipe_captions.how_to_paste(recipe))}"
    return [told, text.fenced(recipe.entrant.source, "python")]


def _tuning(result: Result, line: Line) -> list[str]:
    rows, code = (tuning_view.choices(result, line), tuning_view.failures(result, line)), tuned_code.code(result, line)
    told = text.prose(" ".join(tuning.account(result, line)))
    return [told, *map(markdown_table, rows), code and text.fenced(code, "python")]


def to_markdown(result: Result) -> str:
    warned = [f"Warning: {caution.message} {caution.remedy}" for caution in warnings(result)]
    reasons = why_view.parts(result, result.timed[-1].case) if result.timed else []
    parts = [
        f"### {text.markdown(result.title)}",
        f"**{text.prose(headline(result))}**",
        *map(text.prose, warned),
        *(part for recipe in recipes(result) for part in _recipe(result, recipe)),
        markdown_table(tables.variants(result)),
        markdown_table(tables.timings(result)),
        text.markdown(tables.pairing_note(result)),
        *map(text.prose, tables.approximations(result)),
        *(text.markdown(real_calls.outside(result, case)) for case in result.measured_cases),
        *(markdown_table(real_calls.texts(result, case)) for case in result.measured_cases),
        text.prose(finding(result)),
        markdown_table(tables.means(result)),
        *(part for line in tuning.lines(result) for part in _tuning(result, line)),
        *(text.prose(part) if isinstance(part, str) else markdown_table(part) for part in reasons),
        markdown_table(tables.layers(result, result.timed[-1].case) if result.timed else []),
        markdown_table(tables.untimed(result)),
        *map(text.markdown, [result.run.notes.note, " · ".join(captions(result))]),
        *map(text.prose, tables.details(result)),
        "\n".join(f"- {text.markdown(': '.join(row.values()))}" for row in tables.provenance(result)),
        f"<details>\n<summary>The code</summary>\n\n{_code(result)}\n\n</details>",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _html(result: Result) -> str:
    return to_html(
        result.title,
        file_stem(result),
        [Section(finding=headline(result), text=result.run.notes.note, results=[result])],
    )


class Format(NamedTuple):
    description: str
    extension: str
    mime: str
    write: Callable[[Result], str]


FORMATS = {
    "html": Format("Report that opens offline", "html", "text/html", _html),
    "markdown": Format("Markdown report", "md", "text/markdown", to_markdown),
    "csv": Format("CSV", "csv", "text/csv", to_csv),
    "json": Format("JSON with the raw samples", "json", "application/json", to_json),
    "script": Format("Standalone Python script", "py", "text/x-python", to_script),
    "trace": Format("Trace for Perfetto", "trace.json", "application/json", to_trace),
}


def export(run: Run, format_name: str, baseline: str = "", view: str = "", case: str = "") -> bytes:
    """The baseline, the view and the name of the case go with it, so that its reader sees the same verdicts."""
    if format_name not in FORMATS:
        raise unknown("format", format_name, FORMATS)
    chosen = {name: value for name, value in {"baseline": baseline, "view": view, "case": case}.items() if value}
    run = run.model_copy(update={"notes": run.notes.model_copy(update=chosen)})
    return FORMATS[format_name].write(Result(shareable(run))).encode()
