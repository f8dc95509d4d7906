import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...common.messages import WorkerSetup
from ...experiment import Call, Tensor
from ...hardware import cuda
from ..interface.framework import Adapter, Extent, Framework, Loop
from . import devices

_SHORT_NAMES = {"float": "f", "uint": "u", "int": "i"}
_MISSING_TYPES = {"opengl": {"float16"}, "metal": {"float64"}}
# Indices are 32-bit, and kernels may look a block past the end.
_MOST_ELEMENTS = 2**31 - 2**20
# Each setup that makes fields adds a tree of them. Only a restart frees one, and Taichi crashes at 512.
_MOST_FIELD_TREES = 8
_DOUBLE = """
out = ti.ndarray(a.dtype, a.shape)
@ti.kernel
def double(x: ti.types.ndarray(), y: ti.types.ndarray()):
    for i in x:
        y[i] = x[i] + x[i]
"""


class TaichiAdapter(Adapter):
    def __init__(self, framework: Framework, setup: WorkerSetup) -> None:
        super().__init__(framework, setup)
        self.ti = ti = self.names["ti"]
        self.tensor_types = (ti.Ndarray, ti.Field, ti.Matrix)
        self.version = ".".join(map(str, ti.__version__))
        # On CUDA the profiler waits after every task, so its times would include the host's launch gaps.
        self._profiled = setup.device_clock and self.device == "cpu"
        if self.device == "cuda" and (reason := cuda.why_no_plain_name()):
            raise NotImplementedError(reason)
        if self.device == "vulkan":
            self.device_name = devices.vulkan_device(lambda: self._start(ti.TRACE))
            ti.set_logging_level(ti.WARN)
        elif self.device == "cuda":
            try:
                self._start(ti.WARN)
            except RuntimeError as error:  # It says only that CUDA "is not supported".
                raise NotImplementedError(cuda.cannot_open("Taichi")) from error
        else:
            self._start(ti.WARN)
        if self.device == "opengl":
            self.device_name = devices.opengl_device()
        elif self.device == "cuda":
            self.device_name, self.gpu_uuid = cuda.first_device()
        elif self.device == "metal":
            self.device_name += " GPU"
        elif self.device == "cpu":
            self.threads = ti.lang.impl.current_cfg().cpu_max_num_threads
        self.software = devices.is_software(self.device_name)

    def _start(self, log_level: str) -> None:
        arch = getattr(self.ti, self.device)
        self.ti.init(
            arch,
            enable_fallback=False,
            offline_cache=False,  # So that the first call always includes compiling.
            cpu_max_num_threads=self.setup.threads,
            kernel_profiler=self._profiled,
            log_level=log_level,
        )
        self.ti._lib.core.flush_log()
        self._program = self.ti.lang.impl.get_runtime().prog
        if (started := self.ti.lang.impl.current_cfg().arch) != arch:
            raise NotImplementedError(f"Taichi started on {started.name}, not {self.device}. Check its driver.")

    def dtype(self, name: str) -> Any:
        kind = name.rstrip("0123456789")
        if name == "bool":
            return self.ti.u8
        if kind not in _SHORT_NAMES or name in _MISSING_TYPES.get(self.device, ()):
            raise NotImplementedError(f"Taichi has no {name} on {self.device}. Choose another dtype.")
        return getattr(self.ti, _SHORT_NAMES[kind] + name.removeprefix(kind))

    def dtype_name(self, tensor: Tensor) -> str:
        return str(getattr(tensor, "dtype", "")).replace("f", "float")

    def _allocate(self, shape: tuple[int, ...], dtype: str) -> Tensor:
        if not 0 < math.prod(shape) <= _MOST_ELEMENTS:
            raise NotImplementedError("A Taichi ndarray holds from 1 to about 2 billion elements. Change the size.")
        return self.ti.ndarray(self.dtype(dtype), shape)

    def upload(self, array: np.ndarray, dtype: str) -> Tensor:
        tensor = self._allocate(array.shape, dtype)
        tensor.from_numpy(array.view(np.uint8) if dtype == "bool" else array)
        return tensor

    def strided(self, flat: Tensor, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
        raise NotImplementedError("Taichi ndarrays are always contiguous. Use a contiguous input.")

    def download(self, tensor: Tensor) -> np.ndarray:
        return np.asarray(tensor.to_numpy())

    def full(self, shape: tuple[int, ...], value: float, dtype: str) -> Tensor:
        tensor = self._allocate(shape, dtype)
        tensor.from_numpy(np.full(shape, value, dtype))
        return tensor

    def copier(self, source: Tensor, target: Tensor) -> Call:
        return lambda: target.copy_from(source)

    def write(self, tensor: Tensor, values: np.ndarray) -> None:
        """A field takes no copy from an ndarray."""
        tensor.from_numpy(values.view(np.uint8) if values.dtype == bool else values)

    def stream_copier(self, source: Tensor, target: Tensor) -> Call:
        from ...custom.yardsticks import copy_into

        step = 32 if self.device == "cpu" else 1
        return lambda: copy_into(source, target, step)

    def extent(self, tensor: Tensor) -> Extent:
        """Taichi has no views, so identity stands in for an address."""
        return Extent(False, id(tensor), id(tensor) + 1, True)

    def compiled_functions(self, made: Mapping[str, Any]) -> dict[str, Any]:
        """None where the setup makes a field, which a kernel may have built in, and which is new each time."""
        is_plain = self._program.get_snode_tree_size() <= 1 and not self.ti.lang.impl.get_runtime().global_vars
        kernels = {name: each for name, each in made.items() if getattr(each, "_is_wrapped_kernel", None) is True}
        return kernels if is_plain else {}

    def wait(self) -> None:
        self.ti.sync()

    def smallest_call(self) -> Call:
        from ...custom.yardsticks import touch

        one = self.full((1,), 1, "float32")
        return lambda: touch(one)

    def multiplier(self, size: int, dtype: str) -> None:
        """Taichi has no library product to measure."""

    def device_seconds(self, loop: Loop, calls: int) -> float:
        if not self._profiled:
            return super().device_seconds(loop, calls)
        self.ti.profiler.clear_kernel_profiler_info()
        loop(calls)
        self.ti.sync()
        return float(self.ti.profiler.get_kernel_profiler_total_time())

    def error_lines(self, error: BaseException, lines: list[str]) -> list[str]:
        """Taichi's own errors start with a traceback."""
        return lines[-1:] if type(error).__module__.startswith("taichi") else lines

    def require_intact(self) -> None:
        if self.ti.lang.impl.get_runtime().prog is not self._program:
            self._start(self.ti.WARN)
            raise RuntimeError("Remove ti.init and ti.reset: they free the inputs, and the backend picks the device.")

    def move_buffers(self, offset: int) -> None:
        if self._program.get_snode_tree_size() > _MOST_FIELD_TREES:
            self.release()

    def release(self) -> None:
        super().release()
        if self._program.get_snode_tree_size() > 1:  # Only a restart frees a user's fields.
            self._start(self.ti.WARN)


def open_taichi(device: str, dtype: str) -> tuple:
    import taichi as ti

    def upload(array: np.ndarray) -> object:
        array = array.view(np.uint8) if array.dtype == bool else array
        tensor = ti.ndarray(ti.lang.util.to_taichi_type(array.dtype), array.shape)
        tensor.from_numpy(array)
        return tensor

    if ti.lang.impl.get_runtime().prog is None:  # A second start would free the other variants' arrays.
        ti.init(getattr(ti, device), enable_fallback=False, cpu_max_num_threads=int(os.environ["OMP_NUM_THREADS"]))
    return {"ti": ti}, upload, ti.sync


framework = Framework(
    name="taichi",
    title="Taichi",
    adapter=TaichiAdapter,
    devices=("cuda", "metal", "vulkan", "opengl", "cpu"),
    module="taichi",
    packages=("taichi",),
    install="Run pip install taichi. It has no build for Python 3.14 or for Linux on Arm.",
    names={"ti": "taichi"},
    script=(open_taichi,),
    rank=3,
    misses_card=lambda _: cuda.why_no_plain_name(),
    doubling=(_DOUBLE, "double(a, out)\nout"),
    compile_seconds=20,
    preallocates=True,
    # The version check calls home. The others would override the device, or change its speed in silence.
    environment={"TI_SKIP_VERSION_CHECK": "ON", "TI_ARCH": None, "TI_DEBUG": None, "TI_LOG_LEVEL": None},
)
