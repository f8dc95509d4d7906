"""Triton's kernels, on torch's tensors."""

from ..framework import Framework
from ..model.messages import WorkerSetup
from .torch import TorchAdapter, open_torch


class TritonAdapter(TorchAdapter):
    def __init__(self, framework: Framework, setup: WorkerSetup) -> None:
        super().__init__(framework, setup)
        import triton

        triton.runtime.driver.active.get_current_target()  # Builds Triton's launcher, so it needs a C compiler.
        self.version = triton.__version__


framework = Framework(
    name="triton",
    adapter=TritonAdapter,
    devices=("cuda",),
    module="triton",
    packages=("triton",),
    install="It comes with torch's CUDA builds for Linux.",
    names={"torch": "torch", "xp": "torch"},
    script=[open_torch],
    dash="longdashdot",
    rank=6,
    in_comparisons=False,
    compile_seconds=120,
    preallocates=True,
    environment={"TRITON_INTERPRET": None},
)
