"""The runs that the claims are judged from. Several claims may share one."""

import contextlib
import json
from collections.abc import Callable, Iterable

from ..analysis.result import Result
from ..common.errors import Refused
from ..schema.request import Request
from ..storage import store

Results = dict[str, Result]

_ENDINGS = {"deleted": "was deleted", "stopped": "was stopped", "interrupted": "was interrupted", "failed": "failed"}

_VIEWS = Request.of(experiment="reshape", backends=["torch"], fixed={"a": 128}, budget=0.8)
_CONTRACTION = Request.of(experiment="contraction", backends=["torch"])
_FILTER = Request(experiment="filter", fixed={"n": 33_554_432})
_BRIDGE = Request.of(experiment="numpy-bridge", backends=["torch:cpu"], sweep={"n": [2**10, 2**16, 2**22]})
_PADDLE = Request.of(backends=["paddle"])

TRIALS = {
    "views alone": _VIEWS.changed(
        variants=["reshape", "view", "contiguous_view"], sweep={"layout": ["contiguous", "permuted"]}
    ),
    "views as published": _VIEWS.changed(variants=["reshape", "view"], fixed={"a": 128, "timed": "ten-then-cat"}),
    "einsum alone": _CONTRACTION.changed(
        variants=["matmul", "einsum", "einsum_contiguous"], fixed={"b": 128}, budget=1.5
    ),
    "einsum as published": _CONTRACTION.changed(
        variants=["matmul", "einsum"], fixed={"b": 128, "timed": "five-then-cat"}
    ),
    "a loop over t": _CONTRACTION.changed(
        variants=["einsum", "matmul", "loop"], fixed={"b": 4}, sweep={"t": [1, 32]}, budget=1
    ),
    "filter on the CPU": _FILTER.changed(variants=["serial", "atomic", "scan"], backends=["taichi:cpu"]),
    "filter on CUDA": _FILTER.changed(variants=["scan", "atomic"], backends=["taichi:cuda"]),
    "filter on graphics APIs": _FILTER.changed(variants=["atomic"], backends=["taichi:vulkan", "taichi:opengl"]),
    "mask indexing": _PADDLE.changed(
        experiment="select-rows", variants=["mask", "nonzero_gather"], fixed={"rows": 300}
    ),
    "item assignment": _PADDLE.changed(experiment="box-decode", variants=["assign", "concat"], fixed={"boxes": 4096}),
    "a new axis": _PADDLE.changed(experiment="slicing", variants=["none", "reshape"], fixed={"a": 64}),
    "an ellipsis": _PADDLE.changed(experiment="slicing", variants=["ellipsis", "colons"], fixed={"a": 64}),
    "a shape in a tensor": _PADDLE.changed(
        experiment="scalar", variants=["shape_in_tensor", "shape_in_ints"], fixed={"count": 256}
    ),
    "from NumPy": _BRIDGE.changed(variants=["from_numpy", "tensor"]),
    "to NumPy": _BRIDGE.changed(variants=["to_numpy", "to_numpy_copy"]),
    "dtypes to NumPy": Request.of(experiment="numpy-dtypes", backends=["torch:cpu"], budget=0.05),
}


def _remembered() -> dict[str, dict[str, str]]:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        started = json.loads((store.home() / "claims.json").read_bytes())
        return {name: {field: str(value) for field, value in entry.items()} for name, entry in started.items()}
    return {}


def start_all(
    start: Callable[[Request, str], store.RunFolder], card: int = 0, names: Iterable[str] | None = None
) -> None:
    """Start these trials, or else all, with `start`, and remember each one's run, or why it was refused."""
    started, finished = _remembered(), finished_folders()
    for name in TRIALS if names is None else names:
        try:
            started[name] = {"run": start(TRIALS[name].changed(card=card), f"Claims: {name}").id}
        except Refused as refusal:
            started[name] = {"refused": str(refusal)}
        if name in finished:
            started[name]["earlier"] = finished[name].id
    with store.writing():
        store.home().mkdir(parents=True, exist_ok=True)
        store.replace_file(store.home() / "claims.json", json.dumps(started))


def latest_folders() -> dict[str, store.RunFolder]:
    found = {name: store.find(entry.get("run", "")) for name, entry in _remembered().items()}
    return {name: folder for name in TRIALS if (folder := found.get(name))}


def latest_refusals() -> dict[str, str]:
    return {name: entry["refused"] for name, entry in _remembered().items() if "refused" in entry}


def finished_folders() -> dict[str, store.RunFolder]:
    """Each trial's latest run. One that is under way or was cut short leaves the run before it standing."""
    started, latest, found = _remembered(), latest_folders(), {}
    for name, folder in latest.items():
        if (status := folder.state().status) == "done":
            found[name] = folder
        elif status != "failed" and (earlier := store.find(started[name].get("earlier", ""))):
            found[name] = earlier
    return found


def finished_results() -> Results:
    results = {}
    for name, folder in finished_folders().items():
        with contextlib.suppress(Refused):
            results[name] = Result(folder.read())
    return results


def unfinished(names: Iterable[str]) -> dict[str, str]:
    """What became of each of these trials whose latest run did not finish."""
    started, folders, told = _remembered(), latest_folders(), {}
    for name in names:
        status = folders[name].state().status if name in folders else "deleted"
        if status != "done" and "run" in started.get(name, {}):
            told[name] = _ENDINGS.get(status, "is under way")
    return told
