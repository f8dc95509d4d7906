"""Counts the arithmetic and the bytes that each kind of work in a call asks of the device."""

import contextlib
from collections import Counter, defaultdict
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry, sdpa_backward_flop_count, sdpa_flop_count

from ...common import work
from ...experiment import Call
from .operators import kind_of

_ATTENTION = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
_ITS_BACKWARD = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
_FORMULAS: dict[Any, Any] = flop_registry | {
    _ATTENTION: lambda *args, **_: sdpa_flop_count(*(each.shape for each in args[:3])),
    _ITS_BACKWARD: lambda *args, **_: sdpa_backward_flop_count(*(each.shape for each in args[:4])),
}


def _buffers(values: Any) -> list[tuple[int, int]]:
    """Each tensor's address and bytes. One that is broadcast counts as what it is stored in."""
    dense = (each for each in tree_leaves(values) if torch.is_tensor(each) and each.layout == torch.strided)
    plain = (each for each in dense if type(each) in (torch.Tensor, torch.nn.Parameter) and not each.is_nested)
    return [(each.data_ptr(), min(each.nbytes, each.untyped_storage().nbytes())) for each in plain]


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.flops: Counter[str] = Counter()
        self.moved: Counter[str] = Counter()
        self.buffers: dict[str, dict[int, int]] = defaultdict(dict)
        self.is_optimizing = False

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        packet, kwargs = operator.overloadpacket, kwargs or {}
        if packet not in _FORMULAS:  # In inference mode, `linear` and its like arrive whole.
            with self:
                result = operator.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
        result = operator(*args, **kwargs)
        kind = work.OPTIMIZER if self.is_optimizing else kind_of(packet.__name__) or work.OTHER
        if packet in _FORMULAS:
            self.flops[kind] += _FORMULAS[packet](*args, **kwargs, out_val=result)
        # A gather reads only as much as it writes.
        buffers = 2 * _buffers(result) if kind == work.COPIES else _buffers([args, kwargs, result])
        self.moved[kind] += sum(size for _, size in buffers)
        self.buffers[kind].update(buffers)
        return result


def count(call: Call) -> dict[str, dict[str, float]]:
    """By kind. Empty for code that does not run under a dispatch mode."""
    counting = _Counting()
    with (
        contextlib.suppress(Exception),
        register_optimizer_step_pre_hook(lambda *_: setattr(counting, "is_optimizing", True)),
        register_optimizer_step_post_hook(lambda *_: setattr(counting, "is_optimizing", False)),
    ):
        with torch.compiler.set_stance("force_eager"), counting:
            call()
        return {
            kind: {
                "flops": counting.flops[kind],
                "bytes_moved": moved,
                "bytes_touched": sum(counting.buffers[kind].values()),
            }
            for kind, moved in counting.moved.items()
            if kind != work.BETWEEN
        }
    return {}
