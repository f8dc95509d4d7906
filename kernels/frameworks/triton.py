"""Triton's kernels, on torch's tensors. On the CPU they run in Triton's interpreter."""

import functools
import subprocess
from typing import Any

from ..common.messages import WorkerSetup
from .interface.framework import Framework
from .torch import TorchAdapter, is_for_rocm, open_torch
from .torch import framework as eager


class TritonAdapter(TorchAdapter):
    def __init__(self, framework: Framework, setup: WorkerSetup) -> None:
        super().__init__(framework, setup)
        triton: Any = self.names["triton"]
        self.version = triton.__version__
        if self.device == "cpu":
            self.device_name = "Triton's interpreter"
            # Tuning needs a card. With all times equal, the first configuration is the one that is checked.
            triton.runtime.Autotuner._bench = no_time = lambda *_, **__: [0.0]
            triton.autotune = functools.partial(triton.autotune, do_bench=no_time)  # Triton 3.3 asks a card for one.
        else:
            try:
                triton.runtime.driver.active.get_current_target()  # This builds its launcher.
            except (RuntimeError, subprocess.CalledProcessError) as error:
                raise NotImplementedError(
                    f"Triton needs a C compiler and Python's headers. Install those. {error}"
                ) from None

    def dtype(self, name: str) -> Any:
        if self.device == "cpu" and name == "bfloat16":
            raise NotImplementedError("Triton's interpreter cannot compute in bfloat16. Choose another dtype.")
        return super().dtype(name)


def open_triton(device: str, dtype: str) -> tuple:
    import triton

    names, upload, wait = open_torch(device, dtype)
    return names | {"triton": triton, "tl": triton.language}, upload, wait


framework = Framework(
    name="triton",
    title="Triton",
    adapter=TritonAdapter,
    devices=("cuda", "cpu"),
    module="triton",
    packages=("triton",),
    install="It comes with torch's CUDA builds for Linux.",
    names={**eager.names, "triton": "triton", "tl": "triton.language"},
    script=(open_torch, open_triton),
    rank=6,
    is_optional=True,
    without_tf32={"TRITON_F32_DEFAULT": "ieee"},  # tl.dot would use it unasked.
    compile_seconds=120,
    preallocates=True,
    environment={"TRITON_INTERPRET": None},
    environment_on={"cpu": {"TRITON_INTERPRET": "1"}},
    untimed_on={"cpu": "Triton's interpreter says nothing of speed, so it gets no time. Race it on a GPU."},
    is_for_rocm=is_for_rocm,
)
