"""The list of runs, with search. Only the runs on show are opened."""

import functools
from dataclasses import dataclass

from ..model import units
from ..model.cases import is_ordered
from ..model.errors import Refused
from ..request import Request
from . import store

_USUAL = Request()
_SETTINGS = ("clock", "cache", "tf32", "card", "seed", "budget", "margin")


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
    return f"{axis} = {' to '.join(dict.fromkeys(map(units.axis_value, (values[0], values[-1]))))}"


@functools.lru_cache(maxsize=10_000)
def _unchanging(folder: store.RunFolder) -> dict[str, str]:
    header = folder.header()
    request = header.request
    parts = [_span(axis, values) for axis, values in request.sweep.items()]
    parts += [", ".join(request.dtypes()) if "dtype" not in request.sweep else "", ", ".join(request.variants)]
    parts += [", ".join(request.backends), units.counted(request.threads, "thread") if request.threads else ""]
    parts += [", ".join(python.given for python in request.pythons)]
    parts += [units.settings({axis: value for axis, value in request.fixed.items() if axis != "dtype"})]
    parts += [f"{name} {value}" for name in _SETTINGS if (value := getattr(request, name)) != getattr(_USUAL, name)]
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


def search(run_ids: list[str], query: str) -> list[str]:
    words = query.casefold().split()
    if not words:
        return run_ids
    texts = ((run_id, " ".join(vars(entry(run_id)).values()).casefold()) for run_id in run_ids)
    return [run_id for run_id, text in texts if all(word in text for word in words)]
