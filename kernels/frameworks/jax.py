import ctypes
import inspect
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..common.messages import WorkerSetup
from ..experiment import Call, Tensor
from ..hardware import cuda, host
from .interface.framework import Adapter, Extent, Framework
from .interface.library import Library
from .torch import built_for_cuda

_X64 = "jax_enable_x64"


def _as_array(tensor: Tensor) -> np.ndarray:
    import jax

    if tensor.is_deleted():
        raise NotImplementedError("The code donates an input, so it can be called only once. Remove the donation.")
    array = np.asarray(
        jax.random.key_data(tensor) if jax.dtypes.issubdtype(tensor.dtype, jax.dtypes.prng_key) else tensor
    )
    return array.astype(np.float32) if array.dtype.kind == "V" else array


class JaxLibrary(Library):
    def __init__(self) -> None:
        import jax

        self.jax, self.tensor_type = jax, jax.Array
        self._settings = list(jax.config.values)  # Later imports add their own.

    def seed(self, seed: int) -> None:
        """JAX has no global generator."""

    def settings(self) -> dict[str, object]:
        values = self.jax.config.values
        return {name: values[name] for name in self._settings}

    def to_host(self, tensor: Tensor) -> np.ndarray:
        return _as_array(tensor)

    def namespaces(self) -> dict[str, Any]:
        return {module.__name__: module for module in (self.jax, self.jax.numpy, self.jax.nn, self.jax.lax)}

    def device_of(self, tensor: Tensor) -> str:
        return "cpu" if all(device.platform == "cpu" for device in tensor.devices()) else "cuda"


def _pool_threads() -> int | None:
    """XLA does not say how many it started, but Linux lists them by name."""
    return sum("XLAEigen" in host.read_fact(path) for path in Path("/proc/self/task").glob("*/comm")) or None


class JaxAdapter(Adapter):
    immutable = True

    def __init__(self, framework: Framework, setup: WorkerSetup) -> None:
        super().__init__(framework, setup)
        self.jax, self.jnp = jax, _ = self.names["jax"], self.names["jnp"]
        self.tensor_types, self.version = (jax.Array,), jax.__version__
        self._always_x64, self._last_result = jax.config.values[_X64], None
        try:
            jax.devices(self.device)
        except (RuntimeError, AssertionError) as error:
            if self.device == "cpu":
                raise
            # The two share NVIDIA's libraries, so it must have the CUDA that torch has.
            major = (built_for_cuda() or cuda.driver_version() or "12").partition(".")[0]
            remedy = cuda.command("pip", "install", f"jax[cuda{major}]")
            raise NotImplementedError(f"JAX cannot open the GPU. Run `{remedy}`. {error}") from None
        if self.device == "cuda":
            self.device_name, self.gpu_uuid = cuda.first_device()
            self.tf32 = setup.tf32
            jax.config.update("jax_default_matmul_precision", "high" if setup.tf32 else "highest")
        else:
            self.smallest_call()()
            self.threads = _pool_threads()

    def begin_case(self, dtype: str) -> None:
        # Not always, since jnp.ones(n) would then turn a float32 race into a float64 one.
        self.jax.config.update(_X64, self._always_x64 or dtype.endswith("64"))

    def dtype(self, name: str) -> Any:
        return self.jnp.dtype(name)

    def upload(self, array: np.ndarray, dtype: str) -> Tensor:
        held_as = self.jax.dtypes.canonicalize_dtype(self.dtype(dtype))
        if held_as.kind in "iu" and not np.array_equal(array.astype(held_as), array):
            raise NotImplementedError('An input needs 64-bit integers. Give JAX env = { JAX_ENABLE_X64 = "1" }.')
        return self.jnp.array(array, held_as).block_until_ready()

    def strided(self, flat: Tensor, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
        raise NotImplementedError("JAX's arrays have no strides. Use a contiguous input, and transpose it in the code.")

    def download(self, tensor: Tensor) -> np.ndarray:
        return _as_array(tensor)

    def full(self, shape: tuple[int, ...], value: float, dtype: str) -> Tensor:
        return self.jnp.full(shape, value, self.jax.dtypes.canonicalize_dtype(self.dtype(dtype))).block_until_ready()

    def write(self, tensor: Tensor, values: np.ndarray) -> None:
        """JAX itself cannot, so a card's buffers keep their values, and the check has the second draw alone."""
        if self.device == "cpu" and not tensor.is_deleted():
            self.jax.block_until_ready([array for array in self.jax.live_arrays() if not array.is_deleted()])
            held = np.asarray(values, tensor.dtype)
            ctypes.memmove(tensor.unsafe_buffer_pointer(), held.ctypes.data, held.nbytes)

    def extent(self, tensor: Tensor) -> Extent:
        start = 0 if tensor.is_deleted() else tensor.unsafe_buffer_pointer()
        return Extent(self.device == "cpu", start, start + math.prod(tensor.shape) * tensor.dtype.itemsize, True)

    def awaited(self, call: Call) -> Call:
        ready = self.jax.block_until_ready
        ready([array for array in self.jax.live_arrays() if not array.is_deleted()])  # What a setup has started.
        if self.device == "cpu" and self.threads != self.setup.threads:
            self.notes.append(f"JAX's thread count could not be set to {self.setup.threads}, or not be confirmed.")

        def waited_for() -> Any:
            result = call()
            return result.block_until_ready() if hasattr(result, "block_until_ready") else ready(result)

        def remembered() -> Any:
            self._last_result = call()
            return self._last_result

        # A GPU runs its calls in order, so the last result stands for a batch. On a CPU they could overlap.
        return waited_for if self.device == "cpu" else remembered

    def wait(self) -> None:
        if self._last_result is not None:
            result, self._last_result = self._last_result, None
            self.jax.block_until_ready(result)

    def copier(self, source: Tensor, target: Tensor) -> Call:
        return self.awaited(source.copy)

    def smallest_call(self) -> Call:
        return self.awaited(super().smallest_call())

    def multiplier(self, size: int, dtype: str) -> Call | None:
        self.begin_case(dtype)
        call = super().multiplier(size, dtype)
        return call and self.awaited(call)

    def compiled_functions(self, made: Mapping[str, Any]) -> dict[str, Any]:
        found = {name: value for name, value in made.items() if isinstance(value, self.jax.stages.Wrapped)}
        for name, function in found.items():
            if not inspect.signature(function).parameters and function.trace().jaxpr.consts:
                raise NotImplementedError(
                    f"{name} is jitted and takes no arguments, so XLA may compute its answer while compiling. "
                    "Pass the arrays to it."
                )
        return found

    def _floats_as(self, value: Any, dtype: Any) -> Any:
        is_float = isinstance(value, self.jax.Array) and self.jnp.issubdtype(value.dtype, self.jnp.floating)
        return value.astype(dtype) if is_float else value

    def adopt(self, value: Any, dtype: str) -> Any:
        return self._floats_as(value, self.dtype(dtype)) if "float" in dtype else value

    def widen(self, value: Any, undo: list[Call]) -> Any:
        if not self.jax.config.values[_X64]:
            self.jax.config.update(_X64, True)
            undo.append(lambda: self.jax.config.update(_X64, False))
        return self._floats_as(value, np.float64)

    def release(self) -> None:
        super().release()
        self._last_result = None
        self.jax.clear_caches()  # So that the next first call compiles, and old programs do not pile up.


def open_jax(device: str, dtype: str) -> tuple:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", dtype.endswith("64"))
    jax.config.update("jax_default_device", jax.devices(device)[0])
    names = {"jax": jax, "jnp": jnp, "xp": jnp, "own_dtype": jnp.dtype(dtype)}
    names["wrap"] = lambda call: lambda: jax.block_until_ready(call())
    return names, lambda array: jnp.array(array, dtype if array.dtype.kind == "f" else None), lambda: None


framework = Framework(
    name="jax",
    title="JAX",
    adapter=JaxAdapter,
    devices=("cuda", "cpu"),
    module="jax",
    packages=("jax",),
    install="Run pip install jax.",
    is_optional=True,
    names={"jax": "jax", "jnp": "jax.numpy", "xp": "jax.numpy"},
    script=(open_jax,),
    rank=7,
    compile_seconds=120,
    rehearses=True,
    library=JaxLibrary,
    thread_variables=("PJRT_NPROC",),
    # Otherwise it takes three quarters of a card's memory as it starts.
    environment={"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_DISABLE_JIT": None, "JAX_COMPILATION_CACHE_DIR": None},
    environment_on={"cpu": {"JAX_PLATFORMS": "cpu"}, "cuda": {"JAX_PLATFORMS": "cuda,cpu"}},
)
