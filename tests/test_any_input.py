"""Whatever a reader is given, it gives a result or a refusal in one line."""

import contextlib
import copy
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kernels import experiments
from kernels.analysis.result import Result
from kernels.commands import flags, links
from kernels.common.errors import Refused
from kernels.report import charts
from kernels.report.exports import export
from kernels.runner.planning import header
from kernels.schema.request import Request
from kernels.storage import archive, history
from kernels.subjects.axes_text import read_axes, read_cases
from kernels.subjects.comparison_file import EXAMPLES, read_comparison, write_comparison
from tests.support import DATA, comparison

PIECES = [
    *"0 1 -1 0.5 1e999 1e-999 nan inf 2**99 4Ki 1.5Mi 1,000 .. , [ ] ( ) { } = : @ # ' \" n case dtype pass".split(),  # noqa: SIM905
    *(
        "float32",
        "both",
        "true",
        "torch",
        "torch:cuda:9",
        "1979-05-27",
        " ",
        "\n",
        "\0",
        "\x1b",
        "\xa0",
        "²",
        "٣",
        "\udce9",
    ),
    *("9" * 400, "9" * 5000, "0x" + "f" * 5000, "[" * 300),
]
TYPED = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=5).map("".join)
FILES = [path.read_text(encoding="utf-8") for path in sorted(EXAMPLES.glob("*.toml"))]
EXPORTS = [json.loads(path.read_bytes()) for path in sorted(DATA.glob("*/*export*.json"))]
ODD = st.sampled_from([None, True, -1, 0, 1, 7, 2**61, 10**400, 1e-12, 1e9, 1e308, "", "x", "\0", "ok", [], [[]], {}])
DELETED = object()


@contextlib.contextmanager
def clearly_refused_if_at_all():
    try:
        yield
    except Refused as refusal:
        told = str(refusal)
    else:
        return
    assert told.endswith((".", "?", "filter")), told


@st.composite
def edited_files(draw):
    lines = draw(st.sampled_from(FILES)).splitlines()
    for _ in range(draw(st.integers(1, 2))):
        place, typed = draw(st.integers(0, len(lines) - 1)), draw(TYPED)
        key = lines[place].partition("=")[0]
        lines[place] = draw(st.sampled_from(["", typed, f"{key}= {typed}", f"{key}= [{typed}]", f'{key}= "{typed}"']))
    return "\n".join(lines).encode(errors="surrogateescape")


@settings(max_examples=400)
@given(edited_files() | st.binary(max_size=40))
def test_any_comparison_file(data):
    with clearly_refused_if_at_all():
        read = read_comparison(data)
        assert read_comparison(write_comparison(read).encode()) == read
        assert header.describe(Request(comparison=read)).model_dump_json()


@given(TYPED, TYPED)
def test_any_text_in_the_playgrounds_axes_and_cases(name, value):
    for text in (name, f"n = {value}", f"n = [{value}]", f"{name} = {{ n = {value} }}"):
        for read in (read_axes, read_cases):
            with clearly_refused_if_at_all():
                assert isinstance(read(text), dict | list)


@settings(max_examples=400)
@given(st.sampled_from(["n", "keep", "count", "dtype", "case", "shape", "mixed"]), TYPED, st.booleans(), st.booleans())
def test_any_axis_value(axis, text, is_swept, is_own):
    own = comparison("a", axes={"n": [1], "keep": [0.5], "shape": [[1, 2]], "mixed": [1, "a", [1]]})
    request, given = Request(comparison=own) if is_own else Request(experiment="filter"), [f"{axis}={text}"]
    with clearly_refused_if_at_all():
        described = header.describe(flags.with_axes(request, *(([], given) if is_swept else (given, []))))
        assert described.request.grid().name(0)


KEYS = ["variant", "backend", "sweep", "n", "keep", "case", "pass", "dtype", "card", "threads", "budget", "seed", "x"]
VALUES = TYPED | st.builds("{}:{}".format, st.sampled_from(KEYS), TYPED)


@settings(max_examples=300)
@given(
    st.sampled_from(list(experiments.registry())) | TYPED,
    st.dictionaries(st.sampled_from(KEYS), st.lists(VALUES, min_size=1, max_size=2), max_size=3),
)
def test_any_link_opens_and_can_be_written_again(op, query):
    request, _ = links.from_query({"op": [op], **query})
    assert links.from_query(links.to_query(request)) == (request, [])


def places(value, path=()):
    """One for each kind of field: of a long list, only its first items."""
    yield path
    if isinstance(value, dict | list):
        keys = value if isinstance(value, dict) else range(min(len(value), 12 if path[-1:] == ("records",) else 2))
        for key in keys:
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("exported", EXPORTS, ids=range(len(EXPORTS)))
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_any_import_is_refused_or_can_be_listed_drawn_and_exported(exported, data):
    document = copy.deepcopy({key: exported[key] for key in ("kernelrace", "stored")})
    *path, last = data.draw(st.sampled_from(list(places(document))[1:]))
    holder = document
    for step in path:
        holder = holder[step]
    if (value := data.draw(ODD | st.just(DELETED))) is DELETED:
        del holder[last]
    else:
        holder[last] = value
    with clearly_refused_if_at_all():
        folder, _ = archive.import_run(json.dumps(document).encode())
        run = folder.read()
        assert history.entry(folder.id).title == run.header.title
        result = Result(run)
        assert all(view(result.timed[-1].case) for view in charts.views(result).values()) or not result.timed
        assert all(export(run, name) for name in ("json", "markdown", "script"))
