"""What torch did during one call, from its profiler."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd import DeviceType

from ..experiment import Call
from ..framework import Profile, traced_peak

_ITEM_BYTES = {"double": 8, "long int": 8, "long": 8, "__int64": 8, "c10::Half": 2, "c10::BFloat16": 2, "bool": 1}
# Operators that a user calls in order to copy. A copy inside any other is hidden.
_OPEN_COPIES = {"contiguous", "clone", "copy_", "to", "cat", "concat", "stack"}
# Operators whose result the host must see before it can go on.
_WAITING = {"nonzero", "masked_select", "item", "_local_scalar_dense"}
_MOST_STEPS = 8
# Below this, what Python traces is the call's own objects rather than NumPy's arrays.
_PYTHONS_OWN_BYTES = 2**16


def _name(event: Any) -> str:
    return str(event.name).removeprefix("aten::")


def _descendants(event: Any) -> Iterator[Any]:
    for child in event.cpu_children:
        yield child
        yield from _descendants(child)


def _bytes(event: Any) -> int:
    dtypes = getattr(event, "input_dtypes", None) or [""]
    return int(math.prod(event.input_shapes[0])) * _ITEM_BYTES.get(dtypes[0], 4)


def _hidden_copies(calls: list[Any]) -> list[dict[str, Any]]:
    copied: Counter[tuple[str, bool]] = Counter()
    for call in calls:
        if _name(call) in _OPEN_COPIES:
            continue
        for clone in _descendants(call):
            if _name(clone) == "clone" and clone.input_shapes:
                # An operand was broadcast if an expand beside the copy grew it to the copied shape.
                broadcast = any(
                    _name(other) == "expand"
                    and list(other.concrete_inputs[1]) == clone.input_shapes[0]
                    and math.prod(other.input_shapes[0]) < math.prod(clone.input_shapes[0])
                    for other in _descendants(call)
                )
                copied[_name(call), broadcast] += _bytes(clone)
    return [{"inside": name, "broadcast": broadcast, "bytes": size} for (name, broadcast), size in copied.items()]


def _shares(times: Counter[str]) -> list[dict[str, Any]]:
    total = sum(times.values())
    return [{"name": name[:200], "share": time / total} for name, time in times.most_common(_MOST_STEPS) if time > 0]


def peak_bytes(call: Call, device: str) -> int | None:
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return int(torch.cuda.max_memory_allocated() - before)
    if device != "cpu":
        call()
        return None
    # Not torch.profiler, which takes seconds to import its compiler's parts.
    with torch.autograd.profiler.profile(profile_memory=True) as profiler:
        outside_torch = traced_peak(call)
    changes = [event for event in profiler.kineto_results.events() if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    peak: int = max(itertools.accumulate((event.nbytes() for event in changes), initial=0))
    return peak + outside_torch if outside_torch > _PYTHONS_OWN_BYTES else peak


def profile_call(call: Call, before: Call, wait: Callable[[], None], device: str) -> Profile:
    activities = [torch.profiler.ProfilerActivity.CPU]
    if device == "cuda":
        activities.append(torch.profiler.ProfilerActivity.CUDA)
    before()
    peak = peak_bytes(call, device)
    for _ in range(2):  # The first pass pays for the profiler's own start.
        before()
        wait()
        with torch.profiler.profile(activities=activities, record_shapes=True) as profiler:
            call()
            wait()
    events: Any = profiler.events()
    operators = [event for event in events if event.name.startswith("aten::")]
    calls = [event for event in operators if not (event.cpu_parent and event.cpu_parent.name.startswith("aten::"))]
    operator_times: Counter[str] = Counter()
    kernel_times: Counter[str] = Counter()
    for event in operators:
        operator_times[_name(event)] += event.self_device_time_total if device == "cuda" else event.self_cpu_time_total
    for event in events:
        if event.device_type == DeviceType.CUDA:
            kernel_times[event.name] += event.time_range.elapsed_us()
    waits = {
        _name(call)
        for call in calls
        for event in (call, *_descendants(call))
        if _name(event) in _WAITING or event.name == "cudaStreamSynchronize"
    }
    return {
        "peak_bytes": peak,
        "calls": len(calls),
        "operators": _shares(operator_times),
        "gpu_kernels": _shares(kernel_times),
        "hidden_copies": _hidden_copies(calls),
        "host_waits": [] if device == "cpu" else sorted(waits),
    }
