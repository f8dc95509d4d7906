"""Profiles a variant's calls for where their time goes: by operator, and as a timeline."""

import contextlib
import functools
import itertools
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch.autograd import DeviceType

from ...experiment import Call
from ..interface.framework import Profile
from . import onnx_profiles
from .operators import BACKWARD, ONNX_RUN, Span, Split, nested
from .profiling import PROFILED_GPUS, profiling

Turn = Sequence[tuple[Call, Call]]
"""For each example: what must run before its call, and the call."""
_CALL = "one call"
# One turn's times can be far off, so each is a median over several: as many as fit this time, within these counts.
_SECONDS, _LEAST_TURNS, _MOST_TURNS = 0.3, 3, 25
_MOST_STEPS, _MOST_OPERATORS, _MOST_SPANS = 8, 200, 20_000
_EMPTY_OPERATORS = 300
_mark = torch._C._profiler._RecordFunctionFast


class Recorded(NamedTuple):
    span: Span
    kernels: list[Span]
    """A GPU's."""
    loose_kernels: list[Span]
    """Those of them that no span launched."""


def _marked(name: str, kernel: Callable[..., Any], *args: Any) -> Any:
    with _mark(name):
        return kernel(*args)


@contextlib.contextmanager
def _compiled_kernels_marked() -> Iterator[None]:
    """Inductor's own switch for this would compile other code than was timed."""
    cache = sys.modules.get("torch._inductor.codecache")
    with contextlib.ExitStack() as restore:
        for names in {id(each): vars(each) for each in (cache.PyCodeCache.modules if cache else ())}.values():
            kernels = (name for name in names if name.startswith("cpp_fused"))
            restore.enter_context(patch.dict(names, {n: functools.partial(_marked, n, names[n]) for n in kernels}))
        yield


def recorded(events: Sequence[Any], sessions: list[Any]) -> list[Recorded]:
    """Each marked call among the profiler's raw events. Its own parsing of them would take seconds for `generate`."""
    on_host = [(each.name(), each) for each in events if each.device_type() == DeviceType.CPU]
    on_host = [(name, each) for name, each in on_host if not each.linked_correlation_id()]  # Not a driver's calls.
    # On a GPU the backward pass has a thread of its own.
    threads = {each.start_thread_id() for name, each in on_host if name == _CALL or name.startswith(BACKWARD)}
    spans = {
        each.correlation_id(): Span(name, each.start_ns(), each.start_ns() + each.duration_ns())
        for name, each in on_host
        if each.start_thread_id() in threads
    }
    kernels = []
    for each in (each for each in events if each.device_type() != DeviceType.CPU and not each.is_user_annotation()):
        launcher = spans.get(each.linked_correlation_id())
        launcher = launcher if launcher and ("::" in launcher.name or "_fused" in launcher.name) else None
        kernels.append((Span(each.name(), each.start_ns(), each.start_ns() + each.duration_ns()), launcher))
        if launcher:
            launcher.kernel_ns += each.duration_ns()
    runs = sorted((span for span in spans.values() if span.name == ONNX_RUN), key=lambda span: span.start)
    in_onnx = onnx_profiles.operators_within(runs, sessions) if len(runs) == len(sessions) else []
    found = []
    for call in (span for span in nested([*spans.values(), *in_onnx]) if span.name == _CALL):
        own = [
            (kernel, launcher) for kernel, launcher in kernels if call.start <= (launcher or kernel).start < call.end
        ]
        found.append(Recorded(call, [kernel for kernel, _ in own], [kernel for kernel, by in own if not by]))
    return found


def _record(turn: Turn, turns: int, wait: Callable[[], None], device: str) -> list[Recorded]:
    sessions: list[Any] = []
    with _compiled_kernels_marked(), onnx_profiles.runs_marked(sessions), profiling(device) as profiler:
        for before, call in [turn[0], *turns * list(turn)]:  # The first pays for the profiler's own start.
            before()
            wait()
            with _mark(_CALL):
                call()
                wait()
    return recorded(profiler.kineto_results.events(), sessions)[1:]


def _plain_seconds(turn: Turn, wait: Callable[[], None]) -> float:
    """Of one call, as the mean over the turn."""
    total = 0.0
    for before, call in turn:
        before()
        wait()
        start = time.perf_counter()
        call()
        wait()
        total += time.perf_counter() - start
    return max(1e-9, total / len(turn))


@functools.cache
def _record_ns(device: str) -> float:
    """What the profiler adds for each span, from operators that do next to nothing."""
    tensor = torch.ones(1)
    turn = [(lambda: None, lambda: [tensor.t() for _ in range(_EMPTY_OPERATORS)])]
    profiled = min((each.span for each in _record(turn, 5, lambda: None, device)), key=lambda s: s.end - s.start)
    plain = min(_plain_seconds(turn, lambda: None) for _ in range(5))
    return max(0, profiled.end - profiled.start - 1e9 * plain) / len(list(profiled.with_inner()))


def _shares(of_calls: list[Counter[str]]) -> list[dict[str, Any]]:
    medians = {name: median(times[name] for times in of_calls) for name in set().union(*of_calls)}
    total, steps = sum(medians.values()), Counter(medians).most_common(_MOST_STEPS)
    return [{"name": name[:200], "share": spent / total} for name, spent in steps if spent > 0]


def _own_times(spans: Iterator[Span] | list[Span], on_gpu: bool = False) -> Counter[str]:
    times: Counter[str] = Counter()
    for span in spans:
        times[span.name.removeprefix("aten::")] += span.own_ns(on_gpu)
    return times


def _work(splits: list[Split], examples: int) -> list[dict[str, Any]]:
    keys = dict.fromkeys(key for split in splits for key in split.ns)
    seconds = {key: median(split.ns.get(key, 0) for split in splits) / 1e9 / examples for key in keys}
    longest = sorted(filter(seconds.get, keys), key=seconds.__getitem__, reverse=True)[:_MOST_OPERATORS]
    return [key._asdict() | {"seconds": seconds[key], "calls": splits[-1].calls[key] / examples} for key in longest]


def _timeline(call: Recorded) -> dict[str, Any]:
    """The longest spans, so that each that is kept has those around it."""
    spans = [*((each, False) for each in call.span.with_inner()), *((each, True) for each in call.kernels)]
    spans = sorted(spans, key=lambda each: each[0].start - each[0].end)[:_MOST_SPANS]
    names = {name: place for place, name in enumerate(dict.fromkeys(span.name for span, _ in spans))}
    rows = [(names[s.name], max(0, s.start - call.span.start), s.end - s.start, on_gpu) for s, on_gpu in spans]
    return {"names": [name[:200] for name in names], "spans": sorted(rows, key=lambda row: (row[1], -row[2]))}


def split_calls(turn: Turn, wait: Callable[[], None], device: str) -> Profile:
    on_gpu, size = device in PROFILED_GPUS, len(turn)
    if not (on_gpu or device == "cpu"):  # The profiler would give only the time that launching takes.
        return {}
    turns = min(_MOST_TURNS, max(_LEAST_TURNS, int(_SECONDS / size / _plain_seconds(turn, wait))))
    calls = _record(turn, turns, wait, device)
    plain = min(_plain_seconds(turn, wait) for _ in range(turns))
    splits = [Split(on_gpu, _record_ns(device)) for _ in range(turns)]
    for split, call in zip(itertools.chain.from_iterable(size * [each] for each in splits), calls, strict=True):
        split.add_call(call.span, call.loose_kernels)
    of_the_first = calls[::size]
    operators = ([s for s in each.span.with_inner() if s.name.startswith("aten::")] for each in of_the_first)
    return {
        "work": _work(splits, size),
        "plain_s": plain,
        "timeline": _timeline(sorted(of_the_first, key=lambda each: each.span.end - each.span.start)[turns // 2]),
        "operators": _shares([_own_times(spans, on_gpu) for spans in operators]),
        "gpu_kernels": _shares([_own_times(each.kernels) for each in of_the_first]),
    }
