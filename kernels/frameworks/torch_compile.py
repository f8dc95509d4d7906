"""The two backends that compile kernels for torch tensors."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch._dynamo
from torch._dynamo.utils import counters
from torch.utils._triton import has_triton

from ..backend import Backend
from ..experiment import Call
from ..framework import Setup
from .torch import TorchAdapter


class CompileAdapter(TorchAdapter):
    def __init__(self, backend: Backend, setup: Setup) -> None:
        super().__init__(backend, setup)
        # By default torch.compile goes back to eager in silence.
        torch._dynamo.config.suppress_errors = False
        torch._dynamo.config.recompile_limit = 64
        torch._dynamo.config.fail_on_recompile_limit_hit = True
        if self.device == "cpu":
            from torch._inductor.cpp_builder import get_cpp_compiler

            try:
                get_cpp_compiler()
            except RuntimeError:
                raise NotImplementedError(
                    "torch.compile found no C++ compiler. Install g++, clang++ or MSVC, or set CXX."
                ) from None
        elif not has_triton():
            raise NotImplementedError("torch.compile needs Triton and a recent GPU. Install Triton, or use the CPU.")

    def compiled(self, call: Call) -> Call:
        return torch.compile(call, dynamic=False)

    @contextmanager
    def first_call(self) -> Iterator[None]:
        counters.clear()
        yield
        breaks = [str(reason).strip().splitlines()[0] for reason in counters["graph_break"]]
        if not counters["stats"]["unique_graphs"]:
            cause = f" ({breaks[0]})" if breaks else ""
            raise NotImplementedError(f"torch.compile compiled nothing and fell back to eager{cause}. Use plain torch.")
        if breaks:
            self.notes.append(f"Graph break, so part of it runs eagerly: {'; '.join(breaks)}.")

    def release(self) -> None:
        torch.compiler.reset()
        super().release()


class TritonAdapter(TorchAdapter):
    def __init__(self, backend: Backend, setup: Setup) -> None:
        super().__init__(backend, setup)
        import triton

        triton.runtime.driver.active.get_current_target()  # Builds Triton's launcher, so it needs a C compiler.
        self.version = triton.__version__
