"""ONNX Runtime's own profile, placed within torch's."""

import contextlib
import importlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from .operators import ONNX, ONNX_RUN, Span

_sessions: list[type] = []
"""ONNX Runtime's class, once its instances record."""


def record_new_sessions(folder: Path) -> None:
    """A session can record only from its start. So this is for a worker that will time nothing."""
    try:
        runtime = importlib.import_module("onnxruntime")
    except ImportError:
        return
    session = runtime.InferenceSession
    start = getattr(session.__init__, "__wrapped__", session.__init__)

    def recording(self: Any, path_or_bytes: Any, sess_options: Any = None, *args: Any, **kwargs: Any) -> None:
        options = sess_options or runtime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(folder / f"onnx-{id(self)}")
        start(self, path_or_bytes, options, *args, **kwargs)

    recording.__wrapped__ = start  # type: ignore[attr-defined]
    session.__init__, _sessions[:] = recording, [session]


@contextlib.contextmanager
def runs_marked(ran: list[Any]) -> Iterator[None]:
    """Each run of a session gets a span in torch's profile, and its session is added to `ran`."""
    if not _sessions:
        yield
        return
    session: Any = _sessions[0]
    run = session.run

    def marked(self: Any, *args: Any, **kwargs: Any) -> Any:
        ran.append(self)
        with torch._C._profiler._RecordFunctionFast(ONNX_RUN):
            return run(self, *args, **kwargs)

    with patch.object(session, "run", marked):
        yield


def operators_within(marks: list[Span], ran: list[Any]) -> list[Span]:
    """The operators of those runs. It ends each session's recording."""
    found = []
    for session in set(ran):
        file = session.end_profiling()
        events = json.loads(Path(file).read_bytes()) if file else []
        runs: list[tuple[int, list[dict[str, Any]]]] = []
        nodes: list[dict[str, Any]] = []
        for event in events:  # Each is written when it ends, so a run follows its operators.
            if event["name"] == "model_run":
                runs.append((event["ts"], nodes))
                nodes = []
            elif event["name"].endswith("_kernel_time"):
                nodes.append(event)
        own = [mark for mark, each in zip(marks, ran, strict=True) if each is session]
        for mark, (began, nodes) in zip(reversed(own), reversed(runs), strict=False):
            for node in nodes:
                start = mark.start + 1 + 1000 * (node["ts"] - began)
                found.append(Span(ONNX + node["args"]["op_name"], start, start + 1000 * node["dur"]))
    return found
