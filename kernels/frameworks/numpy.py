import tracemalloc
from typing import Any

import numpy as np
import threadpoolctl

from ..backend import Backend
from ..experiment import Call
from ..framework import Adapter, Extent, Setup
from ..model.records import Profile


def array_extent(array: np.ndarray) -> Extent:
    return Extent(True, *np.lib.array_utils.byte_bounds(array), array.flags.c_contiguous)


def pool_threads(api: str) -> int | None:
    return max((p["num_threads"] for p in threadpoolctl.threadpool_info() if p["user_api"] == api), default=None)


class NumpyAdapter(Adapter):
    tensor_types = (np.ndarray,)

    def __init__(self, backend: Backend, setup: Setup) -> None:
        super().__init__(backend, setup)
        self.names = {"xp": np}
        self.version = np.__version__
        self.threads = pool_threads("blas")

    def dtype(self, name: str) -> Any:
        if name == "bfloat16":
            raise NotImplementedError("NumPy has no bfloat16. Choose another dtype.")
        return np.dtype(name)

    def upload(self, array: np.ndarray, dtype: str) -> np.ndarray:
        return array.astype(self.dtype(dtype))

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

    def profile(self, call: Call) -> Profile:
        tracemalloc.start()
        try:
            call()
            return Profile(peak_bytes=tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
