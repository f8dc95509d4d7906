import contextlib
from typing import Any

import numpy as np

from ..experiment import Call, Tensor
from ..framework import Adapter, Extent, Framework, Profile, linked_threads, require_strides
from ..hardware import cuda
from ..model.messages import WorkerSetup


class PaddleAdapter(Adapter):
    def __init__(self, framework: Framework, setup: WorkerSetup) -> None:
        super().__init__(framework, setup)
        self.paddle = paddle = self.names["paddle"]
        self.tensor_types = (paddle.Tensor,)
        self.version = paddle.__version__
        if self.device == "cuda":
            built_for = paddle.version.cuda() if paddle.is_compiled_with_cuda() else None
            if not built_for or not paddle.device.cuda.device_count():
                supported = cuda.driver_version()
                raise NotImplementedError(cuda.why_unusable("Paddle", built_for, supported, "paddlepaddle-gpu"))
            self.device_name, self.gpu_uuid = cuda.first_device()
            paddle.base.core.set_cublas_switch(setup.tf32)
            paddle.base.core.set_cudnn_switch(setup.tf32)
            with contextlib.suppress(ValueError):  # Only newer builds have these flags.
                paddle.set_flags({"FLAGS_cublas_allow_tf32": setup.tf32, "FLAGS_cudnn_allow_tf32": setup.tf32})
            self.tf32 = paddle.base.core.get_cublas_switch()
        paddle.set_device("gpu:0" if self.device == "cuda" else "cpu")
        paddle.base.core.set_num_threads(setup.threads)
        self.threads = linked_threads(paddle.base.libpaddle.__file__, "omp_get_max_threads", "openblas_get_num_threads")

    def dtype(self, name: str) -> Any:
        return getattr(self.paddle, name)

    def upload(self, array: np.ndarray, dtype: str) -> Tensor:
        tensor = self.paddle.to_tensor(array)
        return tensor.astype(dtype) if dtype == "bfloat16" else tensor

    def strided(self, flat: Tensor, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
        view = self.paddle.as_strided(flat, shape, strides)
        require_strides(view.strides, shape, strides)
        return view

    def download(self, tensor: Tensor) -> np.ndarray:
        return np.asarray((tensor.astype("float32") if tensor.dtype == self.paddle.bfloat16 else tensor).numpy())

    def full(self, shape: tuple[int, ...], value: float, dtype: str) -> Tensor:
        return self.paddle.full(shape, value, self.dtype(dtype))

    def copier(self, source: Tensor, target: Tensor) -> Call:
        assign = self.paddle.assign
        return lambda: assign(source, target)

    def extent(self, tensor: Tensor) -> Extent:
        address = tensor.data_ptr() if tensor.size else 0
        layout = tensor.shape, tensor.strides, tensor.element_size(), tensor.is_contiguous()
        return Extent.strided(not tensor.place.is_gpu_place(), address, *layout)

    def wait(self) -> None:
        if self.device == "cuda":
            self.paddle.device.synchronize()

    def profile(self, call: Call) -> Profile:
        if self.device != "cuda":
            return {}
        self.paddle.device.cuda.reset_max_memory_allocated()
        before = self.paddle.device.cuda.memory_allocated()
        call()
        return {"peak_bytes": self.paddle.device.cuda.max_memory_allocated() - before}

    def release(self) -> None:
        super().release()
        if self.device == "cuda":
            self.paddle.device.cuda.empty_cache()


def open_paddle(device: str, dtype: str, threads: int, tf32: bool) -> tuple:
    import paddle

    def place(array: np.ndarray) -> object:
        order = np.argsort([-stride for stride in array.strides], kind="stable")  # Keeps a permuted layout.
        tensor = paddle.to_tensor(array.transpose(order).copy()).transpose(np.argsort(order).tolist())
        return tensor.to(getattr(paddle, dtype)) if array.dtype.kind == "f" else tensor

    paddle.set_device("gpu:0" if device == "cuda" else "cpu")
    if device == "cuda":
        paddle.base.core.set_cublas_switch(tf32)
    wait = paddle.device.synchronize if device == "cuda" else lambda: None
    return {"paddle": paddle, "xp": paddle, "dtype": getattr(paddle, dtype)}, place, wait


framework = Framework(
    name="paddle",
    adapter=PaddleAdapter,
    devices=("cuda", "cpu"),
    module="paddle",
    packages=("paddlepaddle", "paddlepaddle-gpu"),
    install="Run pip install paddlepaddle, or paddlepaddle-gpu for CUDA.",
    names={"paddle": "paddle", "xp": "paddle"},
    script=[open_paddle],
    dash="dashdot",
    rank=4,
    ported_from="torch",
)
