import functools
import importlib.util
import re
import runpy
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...common.messages import Clock, WorkerSetup
from ...experiment import Call, Tensor
from ...hardware import cuda
from ..interface.framework import Adapter, Extent, Framework, Loop, Peer, Profile, require_strides

# Lengths of the kernel that holds the GPU back, in cycles: from about 2 ms to about 130 ms.
_HOLD_CYCLES = (2**22, 2**25, 2**28)


@functools.cache
def _parts() -> Any:
    from . import parts

    return parts


@functools.cache
def _build() -> dict[str, Any]:
    """torch.version, without the seconds that importing torch takes."""
    found = importlib.util.find_spec("torch")
    try:
        return runpy.run_path(str(Path(found.origin).with_name("version.py"))) if found and found.origin else {}
    except Exception:
        # A broken torch. Its worker says how.
        return {}


def is_for_rocm() -> bool:
    return bool(_build().get("hip"))


def _lacks(device: str) -> str | None:
    if device == "xpu" and not _build().get("xpu"):
        return "This torch is not built for Intel GPUs. If the machine has one, install an XPU build from pytorch.org."
    return None


def built_for_cuda() -> str | None:
    return _build().get("cuda")


def _misses_card(driver: str | None) -> str | None:
    cause = (
        cuda.why_wrong_build("torch", built_for_cuda(), driver) if "cuda" in _build() and not is_for_rocm() else None
    )
    return cause and f"{cause} {cuda.torch_remedy()}"


def _causes(error: BaseException) -> list[BaseException]:
    """The error, and then what it was raised from."""
    found = [error]
    while (cause := found[-1].__cause__) and cause not in found:
        found.append(cause)
    return found


class TorchAdapter(Adapter):
    def __init__(self, framework: Framework, setup: WorkerSetup) -> None:
        super().__init__(framework, setup)
        self.torch = torch = self.names["torch"]
        self.tensor_types = (torch.Tensor,)
        self.version = str(torch.__version__)
        self._gpu = None if self.device == "cpu" else torch.get_device_module(self.device)
        self._spacer = None
        if self._gpu:
            self._open_gpu(self._gpu)
        torch.set_num_threads(setup.threads)
        if setup.tf32 or not setup.own_defaults:
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = setup.tf32
        self.threads = torch.get_num_threads()
        self.tf32 = torch.backends.cuda.matmul.allow_tf32 if self.device == "cuda" else None
        self.autograd = _parts().TorchAutograd()

    def _why_no_gpu(self) -> str:
        if self.device == "mps":
            return "torch finds no Metal GPU. It needs a recent macOS and an arm64 Python."
        if self.device == "xpu":
            return "torch finds no Intel GPU. Install Intel's GPU driver, and check ZE_AFFINITY_MASK."
        if self.torch.version.hip:
            return "torch cannot open an AMD GPU. Check rocminfo, HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES."
        return cuda.why_unusable("torch", self.torch.version.cuda, cuda.driver_version(), cuda.torch_remedy())

    def _open_gpu(self, gpu: Any) -> None:
        if not gpu.is_available():
            raise NotImplementedError(self._why_no_gpu())
        if self.device == "mps":
            self.device_name, self.has_float64 = f"{self.device_name} GPU", False
            return
        self.device_name = gpu.get_device_name(0)
        if self.device == "xpu":
            self.has_float64 = gpu.get_device_properties(0).has_fp64
        elif self.torch.version.hip:
            self.device_name += " (ROCm)"
        elif reason := cuda.why_no_kernels(self.device_name, gpu.get_device_capability(0), gpu.get_arch_list()):
            raise NotImplementedError(reason)
        else:
            self.gpu_uuid = cuda.first_device()[1]
            # On sm_90 and sm_100 the first attention reorders torch's kernels, which no variant is to be blamed for.
            self.torch.nn.functional.scaled_dot_product_attention(*[self.torch.ones(1, 1, 8, 8, device="cuda")] * 3)

    def dtype(self, name: str) -> Any:
        if name == "float64" and not self.has_float64:
            raise NotImplementedError(f"The {self.device_name} has no float64. Choose float32.")
        return getattr(self.torch, name)

    def upload(self, array: np.ndarray, dtype: str) -> Tensor:
        return self.torch.tensor(array, dtype=self.dtype(dtype), device=self.device)

    def strided(self, flat: Tensor, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
        view = flat.as_strided(shape, strides)
        require_strides(view.stride(), shape, strides)
        return view

    def download(self, tensor: Tensor) -> np.ndarray:
        array: np.ndarray = _parts().as_array(tensor)
        return array

    def full(self, shape: tuple[int, ...], value: float, dtype: str) -> Tensor:
        return self.torch.full(shape, value, dtype=self.dtype(dtype), device=self.device)

    def copier(self, source: Tensor, target: Tensor) -> Call:
        plain, values = target.detach(), source.detach()  # A user's setup may have asked for gradients.
        return lambda: plain.copy_(values)

    def write(self, tensor: Tensor, values: np.ndarray) -> None:
        """Through `data`, since autograd refuses a graph whose inputs have been written to."""
        with self.torch.inference_mode(tensor.is_inference()):
            tensor.data.copy_(self.torch.from_numpy(values) if values.flags.writeable else self.torch.tensor(values))

    def extent(self, tensor: Tensor) -> Extent:
        if tensor.layout != self.torch.strided or tensor.is_nested:
            return Extent(False, id(tensor), id(tensor) + 1, True)
        layout = tensor.shape, tensor.stride(), tensor.element_size(), tensor.is_contiguous()
        address = tensor.data_ptr()
        if tensor.is_mps:  # There a pointer names a Metal buffer object, so each gets a range of its own.
            address = (tensor.untyped_storage().data_ptr() << 64) + tensor.storage_offset() * tensor.element_size()
        return Extent.strided(tensor.is_cpu, address, *layout)

    def error_lines(self, error: BaseException, lines: list[str]) -> list[str]:
        """A failed build starts with the compiler's long command, and a failed export with general advice."""
        if type(error).__module__.startswith("torch.onnx") and error.__cause__:
            return ["It cannot be exported to ONNX.", str(_causes(error)[-1]).strip().partition("\n")[0]]
        if not str(error).startswith("Error building extension"):
            return lines
        if re.search(r"nvcc fatal.*c\+\+\d+", str(error)):
            return ["This nvcc is too old for the C++ that torch's headers need. Install CUDA 12 or later."]
        found = [re.sub(r"^\S*[\\/]", "", line) for line in lines if re.search(r"\berror( \w+)?:", line)]
        return ["Its extension does not compile.", *found] if found else lines

    def traced_from(self, error: BaseException) -> str:
        """The exporter keeps the graph's node that it failed on only in its frames."""
        frames = (frame for each in _causes(error) for frame, _ in traceback.walk_tb(each.__traceback__))
        exporting = (frame for frame in frames if str(frame.f_globals.get("__name__")).startswith("torch.onnx"))
        metas = (getattr(frame.f_locals.get("node"), "meta", {}) for frame in exporting)
        return next(filter(None, (meta.get("stack_trace") for meta in metas)), "")

    def uses_tf32(self) -> bool:
        return self.device == "cuda" and _parts().allows_tf32()

    def alias(self, tensor: Tensor) -> Tensor:
        return tensor.detach()

    def adopt(self, value: Any, dtype: str) -> Any:
        return _parts().moved(value, self.device, self.dtype(dtype))

    def widen(self, value: Any, undo: list[Call]) -> Any:
        return _parts().widened(value, undo)

    def peak_bytes(self, call: Call) -> int | None:
        from .profiling import peak_bytes

        return peak_bytes(call, self.device)

    def wait(self) -> None:
        if self._gpu:
            self._gpu.synchronize()

    def move_buffers(self, offset: int) -> None:
        if self._gpu:
            self._spacer = None
            self._gpu.empty_cache()
            # From 10 MiB a tensor gets a segment of its own, which moves those that follow.
            self._spacer = self.torch.empty(10 * 2**20 + offset * 2**13, dtype=self.torch.uint8, device=self.device)

    def cache_bytes(self) -> int:
        if self.device == "cuda":
            return int(self.torch.cuda.get_device_properties(0).L2_cache_size)
        return super().cache_bytes()

    def device_seconds(self, loop: Loop, calls: int) -> float:
        """Queue the batch behind a kernel that only spins, so that it runs without the host's gaps.

        That kernel ends by itself, so a call that waits for the GPU inside, such as nonzero, cannot hang.
        """
        if self.device != "cuda":
            return super().device_seconds(loop, calls)
        start, end = self.torch.cuda.Event(enable_timing=True), self.torch.cuda.Event(enable_timing=True)
        for cycles in _HOLD_CYCLES:
            self.torch.cuda._sleep(cycles)
            start.record()
            loop(calls)
            end.record()
            queued_in_time = not start.query()
            end.synchronize()
            if queued_in_time:
                return float(start.elapsed_time(end)) / 1000
        raise NotImplementedError(
            "This call waits for the GPU inside, so device time would count the host's gaps. Choose a wall clock."
        )

    def profile(self, call: Call, before: Call) -> Profile:
        from .profiling import profile_call

        return profile_call(call, before, self.device)

    def prepare_profiling(self, folder: Path) -> None:
        from .onnx_profiles import record_new_sessions

        record_new_sessions(folder)

    def split_calls(self, turn: Sequence[tuple[Call, Call]]) -> Profile:
        from .timeline import split_calls

        return split_calls(turn, self.wait, self.device)

    def demands(self, call: Call) -> dict[str, dict[str, float]]:
        from .demands import count

        return count(call) if self.framework.name == "torch" else {}

    def peers(self) -> list[Peer]:
        def timer(work: Call) -> float:
            from torch.utils.benchmark import Timer

            timing = Timer("work()", globals={"work": work}, num_threads=self.setup.threads)
            return float(timing.blocked_autorange(min_run_time=0.3).median)

        def do_bench(work: Call) -> float:
            import triton.testing

            return float(triton.testing.do_bench(work, return_mode="median")) / 1000

        if self.device != "cuda" or self.framework.name != "torch":
            return []
        return [Peer("torch Timer", timer, Clock.BATCH), Peer("triton do_bench", do_bench, Clock.DEVICE, cold=True)]

    def release(self) -> None:
        super().release()
        if self._gpu:
            self._spacer = None
            self._gpu.empty_cache()


def open_torch(device: str, dtype: str) -> tuple:
    import torch

    def upload(array: np.ndarray) -> object:
        return torch.from_numpy(array).to(device, getattr(torch, dtype) if array.dtype.kind == "f" else None)

    names = {"torch": torch, "xp": torch, "own_dtype": getattr(torch, dtype)}
    return names, upload, getattr(torch, device).synchronize


framework = Framework(
    name="torch",
    title="PyTorch",
    adapter=TorchAdapter,
    devices=("cuda", "xpu", "mps", "cpu"),
    module="torch",
    packages=("torch",),
    install="Run pip install torch.",
    names={"torch": "torch", "xp": "torch"},
    script=(open_torch,),
    seeder="manual_seed",
    rank=1,
    library=lambda: _parts().TorchLibrary(),
    differentiates=True,
    is_for_rocm=is_for_rocm,
    lacks=_lacks,
    misses_card=_misses_card,
    environment={
        # Each would substitute something for what was asked, or change its speed in silence.
        "PYTORCH_ENABLE_MPS_FALLBACK": "0",
        "PYTORCH_NO_CUDA_MEMORY_CACHING": None,
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": None,
    },
)
