"""torch's variants, each wrapped in torch.compile."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager

from ..common.messages import WorkerSetup
from ..experiment import Call
from .interface.framework import Framework
from .torch import TorchAdapter, open_torch
from .torch import framework as eager


class CompileAdapter(TorchAdapter):
    def __init__(self, framework: Framework, setup: WorkerSetup) -> None:
        super().__init__(framework, setup)
        import torch._dynamo  # noqa: F401
        from torch.utils._triton import has_triton

        from .torch.parts import TorchLibrary

        TorchLibrary().prepare_compiler()
        if self.device == "cpu":
            from torch._inductor.cpp_builder import get_cpp_compiler

            try:
                get_cpp_compiler()
            except RuntimeError:
                raise NotImplementedError(
                    "torch.compile found no C++ compiler. Install g++, clang++ or MSVC, or set CXX."
                ) from None
        elif self.device == "cuda" and not has_triton():
            raise NotImplementedError("torch.compile needs Triton and a recent GPU. Install Triton, or use the CPU.")

    def compiled(self, call: Call) -> Call:
        return self.torch.compile(call, dynamic=False)

    @contextmanager
    def first_call(self) -> Iterator[None]:
        from torch._dynamo.utils import counters

        counters.clear()
        yield
        breaks = [str(reason).strip().splitlines()[0] for reason in counters["graph_break"]]
        if not counters["stats"]["unique_graphs"]:
            cause = f" ({breaks[0]})" if breaks else ""
            raise NotImplementedError(f"torch.compile compiled nothing and fell back to eager{cause}. Use plain torch.")


def open_torch_compile(device: str, dtype: str) -> tuple:
    import torch._dynamo

    torch._dynamo.config.recompile_limit = 1000
    names, upload, wait = open_torch(device, dtype)
    return names | {"wrap": lambda call: torch.compile(call, dynamic=False)}, upload, wait


framework = dataclasses.replace(
    eager,
    name="torch-compile",
    title="torch.compile",
    adapter=CompileAdapter,
    devices=("cuda", "mps", "cpu"),
    is_optional=True,
    script=(open_torch, open_torch_compile),
    rank=5,
    library=None,
    variants_of="torch",
    compile_seconds=600,
    compiles_calls=True,
    rehearses=True,
    environment={"TORCHDYNAMO_DISABLE": None},
    # Inductor's pool of processes takes seconds to start, which a race of kernels would not win back.
    without_own_defaults={"TORCHINDUCTOR_COMPILE_THREADS": "1"},
    # The compiler would open a context on the first card, and hold its memory.
    environment_on={"cpu": {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}},
)
