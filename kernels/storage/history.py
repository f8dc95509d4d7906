"""The list of runs, with search. Only the runs on show are opened."""

import contextlib
import functools
import re
from dataclasses import dataclass

from .. import experiments, frameworks
from ..common import units
from ..common.axes import Choice
from ..common.cases import is_ordered
from ..common.errors import Refused
from ..schema.records import BackendFacts
from ..schema.request import Request
from . import store

_VERSION = re.compile(r"[1-9]\d*\.\d|\w \d+\.")
_DIGITS_OF_A_DATE = 8
_PACKAGES = "|".join(["python", *(name for each in frameworks.registry().values() for name in each.packages)])
_USUAL = Request()
_SETTINGS = {
    "clock": "clock {}",
    "cache": "{} cache",
    "tf32": "TF32",
    "card": "card {}",
    "seed": "seed {}",
    "budget": "sampling time {} s",
    "margin": "tie margin {}",
}


@dataclass(frozen=True)
class Entry:
    run: str
    status: str
    title: str
    label: str = ""
    note: str = ""
    started: str = ""
    raced: str = ""
    machine: str = ""
    origin: str = ""

    @property
    def name(self) -> str:
        return " · ".join(filter(None, [self.label, self.title])) or "untitled"


def _span(axis: str, values: list[units.Value]) -> str:
    if not is_ordered(values):
        return f"{axis} = {'; '.join(map(units.axis_value, values))}"
    return f"{axis} = {units.span(values)}"


def _worth_naming(request: Request) -> units.Params:
    """The held axes, without the choices that few need and that are at their defaults."""
    axes = experiments.registry()[request.experiment].axes if request.experiment in experiments.registry() else []
    usual = {(axis.name, axis.default) for axis in axes if isinstance(axis, Choice) and axis.meanings}
    return {axis: value for axis, value in request.fixed.items() if (axis, value) not in usual}


@functools.lru_cache(maxsize=10_000)
def _unchanging(folder: store.RunFolder) -> dict[str, str]:
    header = folder.header()
    request = header.request
    parts = [_span(axis, values) for axis, values in request.sweep.items()]
    parts += [
        ", ".join(request.dtypes()) if "dtype" not in request.sweep else "",
        "a model" if request.model else ", ".join(request.variants),
        units.counted(len(request.candidates), "candidate") if request.candidates else "",
    ]
    parts += [
        ", ".join(each.full_title for each in request.backends),
        units.counted(request.threads, "thread") if request.threads else "",
    ]
    parts += [", ".join(python.given for python in request.pythons)]
    parts += [units.settings({axis: value for axis, value in _worth_naming(request).items() if axis != "dtype"})]
    parts += ["a quick Live run" * request.quick]
    parts += [
        form.format(value)
        for name, form in _SETTINGS.items()
        if (value := getattr(request, name)) != getattr(_USUAL, name)
    ]
    return {
        "title": header.title,
        "started": f"{header.created.astimezone():%Y-%m-%d %H:%M}",
        "raced": " · ".join(filter(None, parts)),
        "machine": ", ".join([*header.machine.gpus, header.machine.cpu]),
    }


def entry(run_id: str) -> Entry:
    """A damaged run is listed too, so that it can be deleted."""
    try:
        folder = store.folder(run_id)
        notes = folder.notes()
        origin = "example" if folder.is_example else "imported" if notes.imported else ""
        return Entry(
            run_id, folder.state().status, label=notes.label, note=notes.note, origin=origin, **_unchanging(folder)
        )
    except Refused as refusal:
        return Entry(run_id, "failed", "damaged run", note=str(refusal))


@functools.lru_cache(maxsize=10_000)
def _further_words(folder: store.RunFolder, with_versions: bool) -> str:
    """Every swept value, and the versions of what was installed."""
    header = folder.header()
    words = [units.axis_value(value) for values in header.request.sweep.values() for value in values]
    versions = [header.machine.versions] if with_versions else []
    if with_versions and header.request.pythons:
        versions = [record.versions for record in folder.read().records if isinstance(record, BackendFacts)]
    words += [*header.request.backends, *(f"{name} {version}" for each in versions for name, version in each.items())]
    return " · ".join(words)


def _plain(words: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3}\b)", "", words.casefold())


def _has(run_id: str, words: str, term: str) -> bool:
    """Versions count only where one is asked for, or the name of any installed package would find every run."""
    with contextlib.suppress(Refused):
        words += f" · {_further_words(store.folder(run_id), bool(_VERSION.search(term)))}"
    return bool(re.search(_pattern(term), _plain(words)))


def _pattern(term: str) -> str:
    """A number matches only a whole one, or the start of a version. So 1 thread is not 11 threads."""
    if isinstance(size := units.parse_value(term), int) and len(term) < len(str(size)):
        return f"{re.escape(term)}|{_pattern(str(size))}"
    if term.isdigit() and len(term) >= _DIGITS_OF_A_DATE:
        return rf"(?<!\d){term}(?!\d)"
    start = r"(?<![\w.:-])" if term[0].isdigit() and not re.search("[a-z]", term.partition(" ")[0]) else ""
    return start + re.escape(term) + (r"(?!\d)" if re.search(r"(^|[ .])\d+$", term) else "")


def search(run_ids: list[str], query: str) -> list[str]:
    """Those that have every word. A count of threads, and a package with its version, are one word."""
    asked = " ".join(_plain(query).split()).replace("threads", "thread").replace("pytorch ", "torch ")
    if not (terms := re.findall(rf"\d+ thread|(?:{_PACKAGES}) \d+\.\S+|\S+", asked)):
        return run_ids
    texts = ((run_id, " · ".join(vars(entry(run_id)).values())) for run_id in run_ids)
    return [run_id for run_id, words in texts if all(_has(run_id, words, term) for term in terms)]
