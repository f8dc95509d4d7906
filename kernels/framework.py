"""What a worker needs from a framework. No method here wraps a timed operation."""

import functools
import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .backend import Backend
from .experiment import Call, Tensor
from .hardware import host
from .model.records import Profile

Loop = Callable[[int], None]


@dataclass(frozen=True)
class Setup:
    """What cannot change during a worker's life."""

    threads: int
    tf32: bool = False
    device_clock: bool = False


@dataclass(frozen=True)
class Extent:
    """Where a tensor lies in memory."""

    on_host: bool
    start: int
    end: int
    contiguous: bool

    @classmethod
    def strided(cls, on_host: bool, address: int, shape: Any, strides: Any, item: int, contiguous: bool) -> "Extent":
        if 0 in shape:
            return cls(on_host, address, address, contiguous)
        reach = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        return cls(on_host, address, address + (reach + 1) * item, contiguous)

    def overlaps(self, other: "Extent") -> bool:
        return self.on_host == other.on_host and max(self.start, other.start) < min(self.end, other.end)


class Adapter(ABC):
    """A method raises NotImplementedError, with a reason for users, for what the backend cannot do."""

    tensor_types: tuple[type, ...]
    names: dict[str, Any]
    """The modules that variants may ask for."""
    version: str
    threads: int | None = None
    tf32: bool | None = None
    software = False
    gpu_uuid: str | None = None

    def __init__(self, backend: Backend, setup: Setup) -> None:
        self.device = backend.device
        self.setup = setup
        self.device_name = host.cpu_name()
        self.notes: list[str] = []
        """Remarks on the variant in hand, which the worker collects."""

    @abstractmethod
    def dtype(self, name: str) -> Any: ...

    @abstractmethod
    def upload(self, array: np.ndarray, dtype: str) -> Tensor:
        """Copy a contiguous array into newly allocated device memory."""

    @abstractmethod
    def strided(self, flat: Tensor, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
        """A view with these element strides, verified."""

    @abstractmethod
    def download(self, tensor: Tensor) -> np.ndarray: ...

    @abstractmethod
    def full(self, shape: tuple[int, ...], value: float, dtype: str) -> Tensor: ...

    @abstractmethod
    def copier(self, source: Tensor, target: Tensor) -> Call: ...

    @abstractmethod
    def extent(self, tensor: Tensor) -> Extent: ...

    @abstractmethod
    def wait(self) -> None: ...

    def dtype_name(self, tensor: Tensor) -> str:
        return str(tensor.dtype).rpartition(".")[2].lower()

    def smallest_call(self) -> Call:
        one = self.full((1,), 1, "float32")
        return lambda: one + one

    def multiplier(self, size: int, dtype: str) -> Call | None:
        matrix = self.full((size, size), 1, dtype)
        return lambda: matrix @ matrix

    def stream_copier(self, source: Tensor, target: Tensor) -> Call:
        """The backend's fastest copy of a float32 vector."""
        return self.copier(source, target)

    def cache_bytes(self) -> int:
        # No graphics API gives the cache size. Twice this covers today's largest, 96 to 128 MiB.
        return host.last_cache_bytes() if self.device == "cpu" else 128 * 2**20

    @functools.cached_property
    def _flush_calls(self) -> list[Call]:
        # In pieces, because a graphics API may cap the size of a buffer.
        piece = 2**24
        pairs = max(1, self.cache_bytes() // (4 * piece))
        buffers = [[self.full((piece,), 0, "float32") for _ in range(2)] for _ in range(pairs)]
        return [self.stream_copier(*pair) for pair in buffers]

    def flush_cache(self) -> None:
        for call in self._flush_calls:
            call()

    def device_seconds(self, loop: Loop, calls: int) -> float:
        raise NotImplementedError("This backend has no reliable device clock. Choose a wall clock.")

    def compiled(self, call: Call) -> Call | None:
        """The call as this backend's compiler makes it, if it has one."""
        return None

    @contextmanager
    def first_call(self) -> Iterator[None]:
        yield

    def profile(self, call: Call) -> Profile:
        return Profile()

    def restore_settings(self) -> None:
        """Undo what a user's setup did to settings that other variants share."""
        return

    def release(self) -> None:
        """Give back what the last size held."""
        self.__dict__.pop("_flush_calls", None)


_ADAPTERS = {
    "numpy": "numpy.NumpyAdapter",
    "torch": "torch.TorchAdapter",
    "torch-compile": "torch_compile.CompileAdapter",
    "triton": "torch_compile.TritonAdapter",
    "taichi": "taichi.TaichiAdapter",
    "paddle": "paddle.PaddleAdapter",
}


def open_adapter(backend: Backend, setup: Setup) -> Adapter:
    module, _, name = _ADAPTERS[backend.family].partition(".")
    adapter: Adapter = getattr(importlib.import_module(f".frameworks.{module}", __package__), name)(backend, setup)
    return adapter


def require_strides(got: Any, shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if any(size > 1 and have != want for size, have, want in zip(shape, got, wanted, strict=True)):
        raise NotImplementedError(f"This backend did not keep the input's strides {wanted}. Use a contiguous input.")
