import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..common.messages import WorkerSetup
from ..experiment import Call, Tensor
from ..hardware import cuda
from .interface.framework import Adapter, Extent, Framework, linked_threads, require_strides
from .interface.library import Library

_GPU_BUILD = (
    "PyPI's paddlepaddle-gpu is too old, and a current one can replace torch's CUDA libraries. Install one in an "
    "environment of its own, as Paddle's site describes, and choose that with --python."
)


def _as_array(tensor: Tensor) -> np.ndarray:
    dense = tensor.to_dense() if tensor.is_sparse() else tensor
    return np.asarray((dense.astype("float32") if "bfloat16" in str(dense.dtype).lower() else dense).numpy())


class PaddleLibrary(Library):
    def __init__(self) -> None:
        import paddle

        self.paddle, self.tensor_type = paddle, paddle.Tensor

    def seed(self, seed: int) -> None:
        self.paddle.seed(seed)

    def settings(self) -> dict[str, object]:
        paddle, flags = self.paddle, self.paddle.base.core.globals()
        return {
            "threads": _threads(paddle),
            "grad enabled": paddle.is_grad_enabled(),
            "default dtype": paddle.get_default_dtype(),
            "device": paddle.get_device(),
            "dynamic mode": paddle.in_dynamic_mode(),
            "autocast level": paddle.base.core._get_amp_attrs()._amp_level,
            **{name: flags[name] for name in flags.keys() if flags.is_public(name)},  # noqa: SIM118
        }

    def to_host(self, tensor: Tensor) -> np.ndarray:
        return _as_array(tensor)

    def as_input(self, tensor: Tensor) -> tuple[np.ndarray, bool] | None:
        return None if tensor.is_sparse() else (_as_array(tensor), False)

    def weights(self, value: Any) -> Iterator[tuple[str, Tensor]]:
        if isinstance(value, self.paddle.nn.Layer):
            yield from ((f".{name}", tensor) for name, tensor in value.state_dict().items())

    def namespaces(self) -> dict[str, Any]:
        modules = (self.paddle, self.paddle.nn.functional, self.paddle.linalg, self.paddle.device)
        return {module.__name__: module for module in modules}

    def device_of(self, tensor: Tensor) -> str:
        return "cuda" if tensor.place.is_gpu_place() else "cpu"


def _threads(paddle: Any) -> int | None:
    return linked_threads(paddle.base.libpaddle.__file__, "omp_get_max_threads", "openblas_get_num_threads")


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
                raise NotImplementedError(cuda.why_unusable("Paddle", built_for, supported, _GPU_BUILD))
            self.device_name, self.gpu_uuid = cuda.first_device()
            paddle.base.core.set_cublas_switch(setup.tf32)
            paddle.base.core.set_cudnn_switch(setup.tf32)
            with contextlib.suppress(ValueError):  # Only newer builds have these flags.
                paddle.set_flags({"FLAGS_cublas_allow_tf32": setup.tf32, "FLAGS_cudnn_allow_tf32": setup.tf32})
            self.tf32 = paddle.base.core.get_cublas_switch()
        paddle.set_device("gpu:0" if self.device == "cuda" else "cpu")
        paddle.base.core.set_num_threads(setup.threads)
        self.threads = _threads(paddle)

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
        return _as_array(tensor)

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

    def alias(self, tensor: Tensor) -> Tensor:
        return tensor.detach()

    def adopt(self, value: Any, dtype: str) -> Any:
        if isinstance(value, self.paddle.nn.Layer) and not dtype.startswith("int"):
            return value.to(self.paddle.get_device(), dtype)
        return value

    def widen(self, value: Any, undo: list[Call]) -> Any:
        if isinstance(value, self.paddle.nn.Layer):
            return copy.deepcopy(value).to(dtype="float64")
        is_float = isinstance(value, self.paddle.Tensor) and value.is_floating_point()
        return value.astype("float64") if is_float else value

    def peak_bytes(self, call: Call) -> int:
        core, place = self.paddle.base.core, "device" if self.device == "cuda" else "host"
        getattr(core, f"{place}_memory_stat_reset_peak_value")("Allocated", 0)
        before = getattr(core, f"{place}_memory_stat_current_value")("Allocated", 0)
        call()
        return max(0, int(getattr(core, f"{place}_memory_stat_peak_value")("Allocated", 0) - before))

    def move_buffers(self, offset: int) -> None:
        if self.device == "cuda":
            self._spacer = None
            self.paddle.device.cuda.empty_cache()
            self._spacer = self.paddle.empty([2**21 + offset * 2**13], "uint8")

    def release(self) -> None:
        super().release()
        if self.device == "cuda":
            self._spacer = None
            self.paddle.device.cuda.empty_cache()


def open_paddle(device: str, dtype: str) -> tuple:
    import paddle

    def upload(array: np.ndarray) -> object:
        order = np.argsort([-stride for stride in array.strides], kind="stable")  # Keeps a permuted layout.
        tensor = paddle.to_tensor(array.transpose(order).copy()).transpose(np.argsort(order).tolist())
        return tensor.to(getattr(paddle, dtype)) if array.dtype.kind == "f" else tensor

    paddle.set_device("gpu:0" if device == "cuda" else "cpu")
    wait = paddle.device.synchronize if device == "cuda" else lambda: None
    return {"paddle": paddle, "xp": paddle, "own_dtype": getattr(paddle, dtype)}, upload, wait


framework = Framework(
    name="paddle",
    title="Paddle",
    adapter=PaddleAdapter,
    devices=("cuda", "cpu"),
    module="paddle",
    packages=("paddlepaddle", "paddlepaddle-gpu"),
    install="Run pip install paddlepaddle.",
    is_optional=True,
    names={"paddle": "paddle", "xp": "paddle"},
    script=(open_paddle,),
    seeder="seed",
    rank=4,
    library=PaddleLibrary,
    ported_from="torch",
)
