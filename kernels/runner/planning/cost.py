"""Prices a run before it starts: shapes, memory and a rough duration. Allocates nothing."""

import math
from dataclasses import dataclass

from ...common import method, units
from ...common.errors import Refused
from ...experiment import ITEM_BYTES
from ...hardware import nvidia, resources
from ...schema.backend import Backend
from ...schema.records import CaseWork
from ...schema.request import Request
from ...subjects import subject_of
from ...subjects.interface import Outline
from . import plan

MEMORY_SHARE = 0.8
_SHARE_FOR_A_HEAT = 0.25
# A worker with its framework loaded and no tensors. On a card, its context.
_WORKER_BYTES = 2**29
_HEAVY_WEIGHT_BYTES = 2**28


def _outlines(request: Request) -> list[tuple[Outline, int]]:
    """Each case's, with the bytes of one element. Empty where the subject cannot tell."""
    subject, found = subject_of(request), []
    for params in request.grid().cases:
        dtype = request.dtype_at(params)
        if outline := subject.outline(params, dtype):
            found.append((outline, ITEM_BYTES[dtype]))
    return found


def _counted(shapes: list[tuple[int, ...]]) -> str:
    return ", ".join(f"{shapes.count(shape)} × {shape}".removeprefix("1 × ") for shape in dict.fromkeys(shapes))


def work_of_cases(request: Request) -> list[CaseWork]:
    return [
        CaseWork(
            shapes=_counted(outline.shapes),
            bytes_moved=min((outline.work.read + outline.work.written) * item, 1e30),
            flops=min(outline.work.flops, 1e30),
        )
        for outline, item in _outlines(request)
    ]


@dataclass(frozen=True)
class Cost:
    host_bytes: float
    card_bytes: dict[int, float]
    seconds: float


def estimate(request: Request) -> Cost:
    """For a completed request. Workers hold their buffers side by side, but check and run in turn."""
    lines = plan.lineup(request)
    host_peak, seconds = 0.0, 4.0
    card_peaks: dict[int, float] = {}
    for outline, item in _outlines(request):
        inputs, work = sum(map(math.prod, outline.shapes)), outline.work
        host_item = max(item, 4)  # Values are drawn in at least 32 bits.
        wide_reference = 0 if outline.exact else 8 * inputs
        on_host = wide_reference + work.written * (host_item + (host_item if outline.exact else 8))
        on_host += (host_item + item) * inputs + item * work.written  # The check's second draw.
        if outline.backward:  # The gradients in the dtype and in float64, and what the graph keeps.
            on_host += (2 * item + 16) * (inputs + work.written + work.scratch)
        on_cards: dict[int, float] = {}
        largest_call = 0.0
        for name in dict.fromkeys(line.backend for line in lines):
            backend = name.candidates(request.card)[0]
            # Kernels keep an output each, which a filter must size for its whole input.
            outputs = sum(line.backend == name for line in lines) if backend.traits.preallocates else 1
            held = item * (inputs + outputs * max(work.written, work.read if outline.exact else 0))
            on_host += _WORKER_BYTES + inputs * host_item
            if backend.device == "cuda":
                # Each framework's allocator keeps its intermediates.
                on_cards[backend.card] = on_cards.get(backend.card, 0) + _WORKER_BYTES + held + item * work.scratch
            else:
                on_host += held
                largest_call = item * (work.scratch + work.written)
        host_peak = max(host_peak, on_host + largest_call)
        card_peaks = {card: max(size, card_peaks.get(card, 0)) for card, size in on_cards.items()}
        call = item * (work.read + work.written) / 2e9 + work.flops / 4e10
        seconds += 0.5 + len(lines) * (request.budget + 12 * call)
    return Cost(host_peak, card_peaks, seconds)


def free_bytes(backend: Backend) -> int:
    """Of the host or the backend's card, whichever has less. The host holds the inputs too."""
    card = nvidia.visible_card(backend.card) if backend.device == "cuda" else None
    free = resources.free_memory()
    return min(free, card.memory_free_bytes) if card and card.memory_free_bytes is not None else free


def fit_at_once(backend: Backend, weight_bytes: int, data_bytes: int, is_training: bool, own_process: bool) -> int:
    """How many entrants memory can hold together. `data_bytes` are those of one call's inputs and result."""
    # Copies of the weights: an entrant's own with room for activations, and in training gradients and the check's.
    # A process of its own also holds the model, what compiling or exporting makes, and the check's draws.
    weights, data = (10, 8) if own_process else (6 if is_training else 2, 3)
    size = weights * weight_bytes + data * data_bytes + _WORKER_BYTES * own_process
    most = method.PROCESSES_AT_ONCE if own_process else method.LATER_HEATS
    if weight_bytes > _HEAVY_WEIGHT_BYTES:  # Each entrant may hold copies of them.
        most = min(most, 2 if own_process else 4)
    return max(1, min(most, int(_SHARE_FOR_A_HEAT * free_bytes(backend) / max(1, size))))


def require_room(request: Request) -> None:
    needed = estimate(request)
    places = [("host memory", needed.host_bytes, resources.free_memory())]
    for number, size in needed.card_bytes.items():
        if (card := nvidia.visible_card(number)) and card.memory_free_bytes is not None:
            places.append((f"memory on GPU {number}", size, card.memory_free_bytes))
    for place, size, free in places:
        # Warm workers have already taken their own share of what is free.
        if size - _WORKER_BYTES * len(request.backends) > MEMORY_SHARE * free:
            raise Refused(
                f"This needs about {units.memory(size)} of {place}, and {units.memory(free)} is free. "
                "Use smaller sizes, a smaller dtype or fewer frameworks."
            )
