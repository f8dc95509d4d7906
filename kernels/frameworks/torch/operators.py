"""Splits one profiled call among its operators, and says which kind of work each does."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from ...common import work

ONNX = "onnx::"
ONNX_RUN = "ONNX Runtime"
BACKWARD = "autograd::engine::evaluate_function"
_COMPILED_GRAPH = "## Call CompiledFxGraph"
_FUSED = re.compile(r"(?:cpp|triton)_(\w{3}_)?fused_(\w*?)_?\d*$")
# These run whole layers, so the operators inside them say more.
_WHOLE_LAYERS = ("aten::_transformer_encoder_layer_fwd", "aten::_native_multi_head_attention")
_MOVES_NO_DATA = re.compile(r"(new_)?empty|resize_|set_|result_type|resolve_|item$|_local_scalar|is_|(_unsafe_)?view")
# Python takes microseconds between two operators. A longer gap is code that torch's profiler cannot see.
_LONG_GAP_NS = 200_000


@dataclass
class Span:
    name: str
    start: int
    end: int
    children: list["Span"] = field(default_factory=list)
    kernel_ns: int = 0
    """Of the GPU kernels that it launched itself."""

    def with_inner(self) -> Iterator["Span"]:
        yield self
        for child in self.children:
            yield from child.with_inner()

    def own_ns(self, on_gpu: bool) -> int:
        return (
            self.kernel_ns if on_gpu else self.end - self.start - sum(each.end - each.start for each in self.children)
        )


class Key(NamedTuple):
    name: str
    kind: str
    phase: str
    fuses: tuple[str, ...] = ()


def nested(spans: list[Span]) -> list[Span]:
    """The outermost, each with those that ran within it."""
    top = Span("", 0, 2**63)
    stack = [top]
    for span in sorted(spans, key=lambda each: (each.start, -each.end)):
        while span.start >= stack[-1].end:
            stack.pop()
        span.end = min(span.end, stack[-1].end)
        stack[-1].children.append(span)
        stack.append(span)
    return top.children


@functools.cache
def _aten_names() -> set[str]:
    return {name[6:].partition(".")[0] for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")}


@functools.cache
def kind_of(name: str) -> str | None:
    """Of an operator's name without its namespace. One that only describes data counts as the Python around it."""
    packet = getattr(torch.ops.aten, name.lower()) if name.lower() in _aten_names() else None
    forms = [getattr(packet, each) for each in packet.overloads()] if packet else []
    if name.islower() and (_MOVES_NO_DATA.match(name) or any(form.is_view for form in forms)):
        return work.BETWEEN
    is_pointwise = any(torch.Tag.pointwise in form.tags for form in forms)
    return work.kind_by_name(name) or (work.ELEMENTWISE if is_pointwise else None)


def _origins(joined: str) -> list[str]:
    """Inductor names a kernel after the operators that it came from, with underscores between and within them."""
    words, found = joined.split("_"), []
    while words:
        longest = next((n for n in range(len(words), 0, -1) if "_".join(words[:n]) in _aten_names()), 1)
        found.append("_".join(words[:longest]))
        del words[:longest]
    return list(filter(None, found))


@functools.cache
def _of_a_kernel(name: str) -> tuple[str, str, tuple[str, ...]]:
    """Its name for the user, its kind, and the kinds that it fuses."""
    fused = _FUSED.match(name)
    if not fused:
        return name[:80], work.kind_by_name(name) or work.OTHER, ()
    origins = {each: kind_of(each) or work.OTHER for each in _origins(fused[2])}
    kinds = [kind for kind in (*work.HEAVY, *work.LIGHT) if kind in origins.values()]
    # Only a template computes a product. Any other kernel that is named after one prepares its operands.
    if fused[1] != "tem_" and set(origins) - {"mm", "bmm", "mv", "dot"}:
        kinds = [kind for kind in kinds if kind in work.LIGHT]
    shown = ", ".join(each.strip("_") for each, kind in origins.items() if kind in kinds) or "a change of layout"
    return f"fused {shown}"[:120], next(iter(kinds), work.COPIES), tuple(kinds or [work.COPIES])


def _short(span: Span) -> str:
    return span.name.removeprefix("aten::").removeprefix(ONNX)


def is_operator(span: Span) -> bool:
    return "::" in span.name and "autograd::" not in span.name and span.name not in _WHOLE_LAYERS


class Split:
    """Nanoseconds and calls by operator. On a GPU an operator's time is that of its kernels."""

    def __init__(self, on_gpu: bool, record_ns: float) -> None:
        """`record_ns` is what the profiler adds for each span."""
        self._on_gpu, self._record_ns, self._last = on_gpu, record_ns, ""
        self.ns: dict[Key, float] = defaultdict(float)
        self.calls: Counter[Key] = Counter()

    def add_call(self, call: Span, loose_kernels: list[Span]) -> None:
        """`loose_kernels` are those of a GPU that no operator launched, as in the replay of a CUDA graph."""
        busy, self._last = sum(self.ns.values()), ""
        self._walk(call, "forward")
        for kernel in loose_kernels:
            name, kind, fuses = _of_a_kernel(kernel.name)
            self._add(Key(name, kind, "forward", fuses), kernel.end - kernel.start)
        if self._on_gpu:
            idle = call.end - call.start - (sum(self.ns.values()) - busy)
            self._add(Key("", work.BETWEEN, "forward"), idle - self._record_ns * len(list(call.with_inner())))

    def _add(self, key: Key, ns: float) -> None:
        key = key._replace(kind=work.OPTIMIZER) if key.phase == "optimizer" else key
        self.ns[key] += max(0, ns)
        self.calls[key] += key.kind != work.BETWEEN

    def _time_of(self, span: Span) -> float:
        inner = list(span.with_inner())
        if self._on_gpu:
            return sum(each.kernel_ns for each in inner)
        return span.end - span.start - self._record_ns * (len(inner) - 1) * (not span.name.startswith(ONNX))

    def _kind(self, span: Span) -> str:
        """An operator with no kind of its own has that of the operators which take most of its time."""
        kind = kind_of(_short(span))
        if kind not in (None, work.BETWEEN):
            return str(kind)
        inner = [(kind_of(_short(each)), each.own_ns(self._on_gpu)) for each in span.with_inner()]
        if kind == work.BETWEEN:  # A reshape is a view where it can be.
            return work.COPIES if any(each == work.COPIES for each, _ in inner) else work.BETWEEN
        times: Counter[str] = Counter()
        for each, ns in inner:
            times[each or work.OTHER] += ns * (each != work.BETWEEN)
        return max(times, key=times.__getitem__)

    def _operator(self, span: Span, phase: str) -> None:
        name, kind, ns = _short(span), self._kind(span), self._time_of(span)
        if kind in work.HEAVY:  # It may first copy an operand into the layout that it needs.
            for copy in (each for each in span.with_inner() if each.name == "aten::clone"):
                self._add(Key(f"copy inside {name}", work.COPIES, phase), self._time_of(copy))
                ns -= self._time_of(copy)
        self._last = self._last if kind == work.BETWEEN else name
        self._add(Key("" if kind == work.BETWEEN else name, kind, phase), ns)

    def _gap(self, within: Span, ns: float, phase: str) -> None:
        if self._on_gpu or within.name == ONNX_RUN:  # Between ONNX Runtime's operators its profiler writes.
            return
        if ns < _LONG_GAP_NS:
            self._add(Key("", work.BETWEEN, phase), ns - self._record_ns)
        elif within.name.startswith(_COMPILED_GRAPH) or within.name in _WHOLE_LAYERS:
            self._add(Key("", work.UNPLACED, phase), ns)
        else:
            self._add(Key(f"after {self._last}" if self._last else "at the start", work.BETWEEN, phase), ns)

    def _walk(self, span: Span, phase: str) -> None:
        if span.name.startswith("Optimizer."):
            phase = "optimizer"
        elif span.name.startswith(BACKWARD):
            phase = "backward"
        if _FUSED.match(span.name):
            self._last, kind, fuses = _of_a_kernel(span.name)
            return self._add(Key(self._last, kind, phase, fuses), self._time_of(span))
        if is_operator(span):
            return self._operator(span, phase)
        if span.kernel_ns:
            self._add(Key(span.name[:80], work.OTHER, phase), span.kernel_ns)
        if span.name == ONNX_RUN and not span.children:
            return self._add(Key(ONNX_RUN, work.UNPLACED, phase), self._time_of(span))
        now = span.start
        for child in span.children:
            self._gap(span, child.start - now, phase)
            self._walk(child, phase)
            now = child.end
        return self._gap(span, span.end - now, phase)
