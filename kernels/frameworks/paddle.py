import contextlib
from typing import Any

import numpy as np
import paddle

from ..backend import Backend
from ..experiment import Call, Tensor
from ..framework import Adapter, Extent, Setup, require_strides
from ..hardware import nvidia
from ..model.records import Profile
from .numpy import pool_threads


class PaddleAdapter(Adapter):
    tensor_types = (paddle.Tensor,)

    def __init__(self, backend: Backend, setup: Setup) -> None:
        super().__init__(backend, setup)
        self.names = {"paddle": paddle, "xp": paddle}
        self.version = paddle.__version__
        if self.device == "cuda":
            built_for = paddle.version.cuda() if paddle.is_compiled_with_cuda() else None
            if not built_for or not paddle.device.cuda.device_count():
                supported = nvidia.driver_cuda_version()
                raise NotImplementedError(nvidia.why_no_cuda("Paddle", built_for, supported, "paddlepaddle-gpu"))
            self.device_name, self.gpu_uuid = nvidia.first_cuda_device()
            paddle.base.core.set_cublas_switch(setup.tf32)
            paddle.base.core.set_cudnn_switch(setup.tf32)
            with contextlib.suppress(ValueError):  # Only newer builds have these flags.
                paddle.set_flags({"FLAGS_cublas_allow_tf32": setup.tf32, "FLAGS_cudnn_allow_tf32": setup.tf32})
            self.tf32 = paddle.base.core.get_cublas_switch()
        paddle.set_device("gpu:0" if self.device == "cuda" else "cpu")
        paddle.base.core.set_num_threads(setup.threads)
        self.threads = pool_threads("openmp") or pool_threads("blas")

    def dtype(self, name: str) -> Any:
        return getattr(paddle, name)

    def upload(self, array: np.ndarray, dtype: str) -> Tensor:
        tensor = paddle.to_tensor(array)
        return tensor.astype(dtype) if dtype == "bfloat16" else tensor

    def strided(self, flat: Tensor, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
        view = paddle.as_strided(flat, shape, strides)
        require_strides(view.strides, shape, strides)
        return view

    def download(self, tensor: Tensor) -> np.ndarray:
        return np.asarray((tensor.astype("float32") if tensor.dtype == paddle.bfloat16 else tensor).numpy())

    def full(self, shape: tuple[int, ...], value: float, dtype: str) -> Tensor:
        return paddle.full(shape, value, self.dtype(dtype))

    def copier(self, source: Tensor, target: Tensor) -> Call:
        return lambda: paddle.assign(source, target)

    def extent(self, tensor: Tensor) -> Extent:
        address = tensor.data_ptr() if tensor.size else 0
        layout = tensor.shape, tensor.strides, tensor.element_size(), tensor.is_contiguous()
        return Extent.strided(not tensor.place.is_gpu_place(), address, *layout)

    def wait(self) -> None:
        if self.device == "cuda":
            paddle.device.synchronize()

    def profile(self, call: Call) -> Profile:
        if self.device != "cuda":
            return Profile()
        paddle.device.cuda.reset_max_memory_allocated()
        before = paddle.device.cuda.memory_allocated()
        call()
        return Profile(peak_bytes=paddle.device.cuda.max_memory_allocated() - before)

    def release(self) -> None:
        super().release()
        if self.device == "cuda":
            paddle.device.cuda.empty_cache()
