"""A run's profiles in the Trace Event Format, which Perfetto opens."""

import json
from typing import Any

from ..analysis.result import Result
from ..common.errors import Refused
from .naming import at_case


def has_trace(result: Result) -> bool:
    return any(point.profile and point.profile.timeline for point in result.timed)


def to_trace(result: Result) -> str:
    """Each variant at each case is a process. All start at zero, so that they stand one above another."""
    if not has_trace(result):
        raise Refused("This run has no profile of a torch variant. Run it with --explain, or press Explain this run.")
    events: list[dict[str, Any]] = []
    for process, point in enumerate(result.timed, 1):
        timeline = point.profile and point.profile.timeline
        if not timeline:
            continue
        name = result.label(point.line) + at_case(result, point.case)
        events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}})
        # Perfetto takes a thread's number to belong to one process.
        threads = {on_gpu: 2 * process + on_gpu for *_, on_gpu in timeline.spans}
        for on_gpu, thread in threads.items():
            about = {"pid": process, "tid": thread, "args": {"name": "GPU" if on_gpu else "CPU"}}
            events.append({"ph": "M", "name": "thread_name", **about})
        for place, start_ns, length_ns, on_gpu in timeline.spans:
            times = {"ts": start_ns / 1000, "dur": length_ns / 1000}
            events.append({"ph": "X", "name": timeline.names[place], "pid": process, "tid": threads[on_gpu], **times})
    return json.dumps({"traceEvents": events}, separators=(",", ":"))
