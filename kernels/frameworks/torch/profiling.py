"""What one call allocates, copies and waits for, from torch's profiler."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch

from ...experiment import Call
from ..interface.framework import Profile, traced_peak

# The profiler names a dtype as the compiler that built torch does.
_NAMES_BY_BYTES = {
    1: ("bool", "signed char", "unsigned char", "c10::Float8_e4m3fn", "c10::Float8_e5m2"),
    2: ("c10::Half", "c10::BFloat16", "short", "short int", "unsigned short", "short unsigned int"),
    8: ("double", "long", "long int", "long long", "__int64", "long unsigned int", "c10::complex<float>"),
    16: ("c10::complex<double>",),
}
_ITEM_BYTES = {name: size for size, names in _NAMES_BY_BYTES.items() for name in names}
# Operators that a user calls in order to copy. A copy inside any other is hidden.
_JOINS = {"cat", "concat", "concatenate", "stack", "hstack", "vstack"}
_OPEN_COPIES = {"contiguous", "clone", "copy_", "to", "type_as", "repeat", "tile", *_JOINS}
# Operators whose result the host must see before it can go on.
_WAITING = {"nonzero", "masked_select", "item", "_local_scalar_dense"}
PROFILED_GPUS = ("cuda", "xpu")
# Below this, what Python traces is the call's own objects rather than NumPy's arrays.
_PYTHONS_OWN_BYTES = 2**16


def _name(event: Any) -> str:
    return str(event.name).removeprefix("aten::")


def _descendants(event: Any) -> Iterator[Any]:
    for child in event.cpu_children:
        yield child
        yield from _descendants(child)


def _bytes(event: Any) -> int:
    dtype = event.input_dtypes[0].removeprefix("struct ")
    return int(math.prod(event.input_shapes[0])) * _ITEM_BYTES.get(dtype, 4)


def _copies(calls: list[Any]) -> list[dict[str, Any]]:
    copied: Counter[tuple[str, bool]] = Counter()
    for call in calls:
        events = [call, *_descendants(call)]
        if _name(call) in _JOINS:  # These move their data without a call to copy_.
            copied[_name(call), False] += max(call.cpu_memory_usage, call.device_memory_usage, 0)
            continue
        for copy in events:
            # A Python number among the operands is copied too, and has no shape.
            if _name(copy) == "copy_" and copy.input_shapes and copy.input_shapes[0]:
                # An operand was broadcast if an expand beside the copy grew it to the copied shape.
                broadcast = any(
                    _name(other) == "expand"
                    and list(other.concrete_inputs[1]) == copy.input_shapes[0]
                    and math.prod(other.input_shapes[0]) < math.prod(copy.input_shapes[0])
                    for other in events
                )
                copied[_name(call), broadcast] += _bytes(copy)
    return [{"inside": name, "broadcast": wide, "bytes": size} for (name, wide), size in copied.items() if size]


def peak_bytes(call: Call, device: str) -> int | None:
    if device in PROFILED_GPUS:
        gpu = torch.get_device_module(device)
        gpu.reset_peak_memory_stats()
        before = gpu.memory_allocated()
        call()
        return int(gpu.max_memory_allocated() - before)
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


@contextlib.contextmanager
def profiling(device: str, **options: bool) -> Iterator[Any]:
    """Gives autograd's profiler. Only a GPU needs torch.profiler around it."""
    if device in PROFILED_GPUS:
        activities = [torch.profiler.ProfilerActivity.CPU, getattr(torch.profiler.ProfilerActivity, device.upper())]
        with torch.profiler.profile(activities=activities, **options) as wrapper:
            yield wrapper.profiler
    else:
        with torch.autograd.profiler.profile(use_kineto=True, **options) as profiler:
            yield profiler


def _events(call: Call, device: str) -> list[Any]:
    with profiling(device, record_shapes=True, profile_memory=True) as profiler:
        call()
    events: list[Any] = profiler.function_events
    # Before torch 2.12, only the raw events have their dtypes.
    raw = profiler.kineto_results.events()
    dtypes = {event.correlation_id(): event.dtypes() for event in raw if event.name() == "aten::copy_"}
    for event in events:
        if event.name == "aten::copy_":
            event.input_dtypes = dtypes[event.id]
    return events


def _is_operator(event: Any) -> bool:
    return event is not None and event.name.startswith("aten::")


def profile_call(call: Call, before: Call, device: str) -> Profile:
    before()
    peak = peak_bytes(call, device)
    before()
    calls = [event for event in _events(call, device) if _is_operator(event) and not _is_operator(event.cpu_parent)]
    copies = _copies(calls)
    waits = {
        _name(call)
        for call in calls
        for event in (call, *_descendants(call))
        if _name(event) in _WAITING or event.name in ("cudaStreamSynchronize", "hipStreamSynchronize")
    }
    return {
        "peak_bytes": peak,
        "calls": len(calls),
        "hidden_copies": [copy for copy in copies if copy["inside"] not in _OPEN_COPIES],
        "asked_copies": [copy for copy in copies if copy["inside"] in _OPEN_COPIES],
        "host_waits": [] if device == "cpu" else sorted(waits),
    }
