import sys
from typing import Any

import numpy as np

from ..common.messages import WorkerSetup
from ..experiment import Call
from .interface.framework import Adapter, Extent, Framework, array_extent, linked_threads, traced_peak

# OpenBLAS as the wheels of NumPy 2 and of NumPy 1 name it, as a system builds it, and MKL.
_THREAD_GETTERS = (
    "scipy_openblas_get_num_threads64_",
    "openblas_get_num_threads64_",
    "openblas_get_num_threads",
    "MKL_Get_Max_Threads",
)


def blas_threads() -> int | None:
    return linked_threads(str(sys.modules["numpy.linalg._umath_linalg"].__file__), *_THREAD_GETTERS)


class NumpyAdapter(Adapter):
    tensor_types = (np.ndarray,)

    def __init__(self, framework: Framework, setup: WorkerSetup) -> None:
        super().__init__(framework, setup)
        self.version = np.__version__
        self.threads = blas_threads()

    def dtype(self, name: str) -> Any:
        if name == "bfloat16":
            raise NotImplementedError("NumPy has no bfloat16. Choose another dtype.")
        return np.dtype(name)

    def upload(self, array: np.ndarray, dtype: str) -> np.ndarray:
        return np.array(array, self.dtype(dtype))

    def strided(self, flat: np.ndarray, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
        return np.lib.stride_tricks.as_strided(flat, shape, [stride * flat.itemsize for stride in strides])

    def download(self, tensor: np.ndarray) -> np.ndarray:
        return tensor

    def full(self, shape: tuple[int, ...], value: float, dtype: str) -> np.ndarray:
        return np.full(shape, value, self.dtype(dtype))

    def copier(self, source: np.ndarray, target: np.ndarray) -> Call:
        return lambda: np.copyto(target, source)

    def extent(self, tensor: np.ndarray) -> Extent:
        return array_extent(tensor)

    def wait(self) -> None:
        """NumPy returns when its work is done."""

    def alias(self, tensor: np.ndarray) -> np.ndarray:
        return tensor.view()

    def widen(self, value: Any, undo: list[Call]) -> Any:
        return value  # The worker widens NumPy's arrays on every backend.

    def peak_bytes(self, call: Call) -> int:
        return traced_peak(call)


def open_numpy(device: str, dtype: str) -> tuple:
    return {"xp": np, "own_dtype": np.dtype(dtype)}, lambda array: array, lambda: None


framework = Framework(
    name="numpy",
    title="NumPy",
    adapter=NumpyAdapter,
    devices=("cpu",),
    module="numpy",
    packages=("numpy",),
    install="Run pip install numpy.",
    names={"xp": "numpy"},
    script=(open_numpy,),
    rank=2,
)
