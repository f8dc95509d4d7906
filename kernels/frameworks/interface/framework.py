"""What a framework's file is written with: its facts, and the adapter that a worker drives it through.

Every process reads those files, so each imports its framework inside the adapter.
"""

import ctypes
import functools
import importlib
import math
import tracemalloc
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...common.messages import Clock, WorkerSetup
from ...draw import Draw
from ...experiment import Call, Tensor
from ...hardware import host
from .library import Autograd, Library

Loop = Callable[[int], Any]
"""Makes that many calls, and returns the result of the last."""
Profile = dict[str, Any]
"""The fields of records.Profile."""


@dataclass(frozen=True)
class Framework:
    name: str
    """The first part of its backends' names."""
    title: str
    """What people call it."""
    adapter: type["Adapter"]
    devices: tuple[str, ...]
    """Best first."""
    module: str
    """It is installed if this can be imported."""
    packages: tuple[str, ...]
    """Whose versions a run records."""
    install: str
    """The remedy where it is missing."""
    names: Mapping[str, str]
    """The modules that variants see, by the names that they see them under."""
    script: tuple[Callable[[str, str], tuple], ...]
    """Functions that are copied into an exported script. The last takes a device and a dtype, and returns the names
    that variants see, a function that uploads an array, and one that waits. Among those names, `own_dtype` is the
    framework's dtype, and `wrap`, if it is there, is applied to each call."""
    rank: int = 100
    """Lists of frameworks are in this order."""
    seeder: str = ""
    """The function of `module` that seeds its generator, for an exported script."""
    variants_of: str = ""
    """The framework whose variants it runs, if it has none of its own."""
    ported_from: str = ""
    """The framework whose forms are shown beside its own."""
    doubling: tuple[str, str] = ("", "a + a")
    """Setup and code that double the vector `a`, which selfcheck races against itself."""
    compile_seconds: float = 0
    """How much longer than the timeout a first call may take."""
    compiles_calls: bool = False
    """Its adapter compiles whatever a variant returns, which takes seconds at every case."""
    rehearses: bool = False
    """A variant's first call after a build is slower than the rest, so it is not timed."""
    library: Callable[[], Library] | None = None
    """Called in any worker whose code has imported `module`."""
    differentiates: bool = False
    """Its adapter has an `autograd`."""
    preallocates: bool = False
    """Each of its variants holds an output of its own."""
    environment: Mapping[str, str | None] = field(default_factory=dict)
    """For every worker, since anyone's code may import it. None removes a variable."""
    without_tf32: Mapping[str, str] = field(default_factory=dict)
    """Also for every worker, unless the run allows TF32 or keeps the frameworks' own defaults."""
    without_own_defaults: Mapping[str, str] = field(default_factory=dict)
    """Also for every worker, unless the run keeps those."""
    thread_variables: tuple[str, ...] = ()
    """Set to the run's thread count in every worker."""
    environment_on: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Further variables for its own workers, by device."""
    untimed_on: Mapping[str, str] = field(default_factory=dict)
    """Devices on which results are checked and not timed, each with the reason."""
    is_for_rocm: Callable[[], bool] = lambda: False
    """Whether the installed build means an AMD card by cuda."""
    lacks: Callable[[str], str | None] = lambda _: None
    """Why the installed build cannot use a device, where that is known without importing it."""
    misses_card: Callable[[str | None], str | None] = lambda _: None
    """The same for an NVIDIA card that is there, given the CUDA of its driver. With the remedy."""
    is_optional: bool = False
    """A machine is healthy even if this lacks what it needs for a device."""


class Extent(NamedTuple):
    """Where a tensor lies in memory."""

    on_host: bool
    start: int
    end: int
    contiguous: bool

    @classmethod
    def strided(cls, on_host: bool, address: int, shape: Any, strides: Any, item: int, contiguous: bool) -> "Extent":
        if 0 in shape:
            return cls(on_host, address, address, contiguous)
        if contiguous:
            return cls(on_host, address, address + math.prod(shape) * item, True)
        reach = [(size - 1) * stride * item for size, stride in zip(shape, strides, strict=True)]
        back, forth = sum(min(0, each) for each in reach), sum(max(0, each) for each in reach)
        return cls(on_host, address + back, address + forth + item, contiguous)

    def overlaps(self, other: "Extent") -> bool:
        return self.on_host == other.on_host and max(self.start, other.start) < min(self.end, other.end)


class Peer(NamedTuple):
    name: str
    seconds: Callable[[Call], float]
    clock: Clock
    """Ours that should agree with it."""
    cold: bool = False


class Adapter(ABC):
    """No method wraps a timed operation. For what it cannot do, one raises NotImplementedError with a reason."""

    tensor_types: tuple[type, ...]
    version: str
    threads: int | None = None
    tf32: bool | None = None
    software = False
    has_float64 = True
    immutable = False
    """Its tensors cannot be written to, so the call of its `copier` returns a new one."""
    gpu_uuid: str | None = None
    autograd: Autograd | None = None

    def __init__(self, framework: Framework, setup: WorkerSetup) -> None:
        self.framework, self.setup, self.device = framework, setup, setup.device
        self.names = {name: importlib.import_module(module) for name, module in framework.names.items()}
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

    def write(self, tensor: Tensor, values: np.ndarray) -> None:
        """Into the memory that it has, and as far as can be without leaving a sign on the tensor."""
        self.copier(self.upload(values, self.dtype_name(tensor)), tensor)()

    def begin_case(self, dtype: str) -> None:
        """Refuses a dtype that the backend lacks."""
        self.dtype(dtype)

    def awaited(self, call: Call) -> Call | None:
        """Where only a result can be waited for: the call in a form that `wait` covers."""
        return None

    def compiled_functions(self, made: Mapping[str, Any]) -> dict[str, Any]:
        """Those that a user's setup made. They are kept for the case, so that each block need not compile them."""
        return {}

    def alias(self, tensor: Tensor) -> Tensor:
        """A new tensor object on the same memory, so that a variant's flags and gradients are its own."""
        return tensor

    def adopt(self, value: Any, dtype: str) -> Any:
        """An input that is no array, such as a module, moved and cast like one. It may be changed in place."""
        return value

    def widen(self, value: Any, undo: list[Call]) -> Any:
        """A tensor or a module in float64, for a reference. What is changed in place gets a step in `undo`."""
        raise NotImplementedError

    def peak_bytes(self, call: Call) -> int | None:
        """Make the call once, and give the most memory that it held, where the backend can tell."""
        call()
        return None

    def uses_tf32(self) -> bool:
        """Now, which a user's setup may have changed."""
        return bool(self.tf32)

    def dtype_name(self, tensor: Tensor) -> str:
        return str(tensor.dtype).rpartition(".")[2].lower()

    def smallest_call(self) -> Call:
        one = self.full((1,), 1, "float32")
        return lambda: one + one

    def multiplier(self, size: int, dtype: str) -> Call | None:
        # Equal values flip few bits, so a GPU would draw less power and run faster than on real data.
        matrix = self.upload(Draw(0, dtype).uniform(size, size), dtype)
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
        pairs = max(1, math.ceil(self.cache_bytes() / (4 * piece)))
        buffers = [[self.full((piece,), 0, "float32") for _ in range(2)] for _ in range(pairs)]
        return [self.stream_copier(*pair) for pair in buffers]

    def flush_cache(self) -> None:
        for call in self._flush_calls:
            call()

    def device_seconds(self, loop: Loop, calls: int) -> float:
        raise NotImplementedError("It has no reliable device clock. Choose wall-clock time under Clock (--clock).")

    def compiled(self, call: Call) -> Call | None:
        """The call as this backend's compiler makes it, if it has one."""
        return None

    @contextmanager
    def first_call(self) -> Iterator[None]:
        yield

    def profile(self, call: Call, before: Call) -> Profile:
        """`before` must run before each call, outside the profile."""
        before()
        return {"peak_bytes": self.peak_bytes(call)}

    def prepare_profiling(self, folder: Path) -> None:
        """Before a user's code is loaded to be profiled. Files may be written to `folder`."""
        return

    def split_calls(self, turn: Sequence[tuple[Call, Call]]) -> Profile:
        """Where the time goes by operator. For each example, `turn` has what runs before its call, and the call."""
        return {}

    def demands(self, call: Call) -> dict[str, dict[str, float]]:
        """The fields of a records.Demand for each kind of work in one call, where the framework can count them."""
        return {}

    def peers(self) -> list[Peer]:
        """For selfcheck: the framework's own timers."""
        return []

    def move_buffers(self, offset: int) -> None:
        """Before a block: keep an allocator that caches device memory from handing back the last block's."""
        return

    def error_lines(self, error: BaseException, lines: list[str]) -> list[str]:
        """The lines of an error's message that are worth showing."""
        return lines

    def traced_from(self, error: BaseException) -> str:
        """Where a recorded operation failed long after its line ran, the traceback of that line."""
        return ""

    def require_intact(self) -> None:
        """Raise if a user's setup has pulled the backend from under the other variants."""
        return

    def release(self) -> None:
        """Give back what the last case held."""
        self.__dict__.pop("_flush_calls", None)


def traced_peak(call: Call) -> int:
    """The most that NumPy and Python held during one call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def array_extent(array: np.ndarray) -> Extent:
    """NumPy's strides are in bytes, so an item's bytes are taken as one more axis."""
    layout = (*array.shape, array.itemsize), (*array.strides, 1), 1, array.flags.c_contiguous
    return Extent.strided(True, array.ctypes.data, *layout)


def linked_threads(library: str, *getters: str) -> int | None:
    """Ask the thread pool that a loaded library is linked to for its size. Windows cannot look it up this way."""
    for getter in getters:
        with suppress(OSError, AttributeError):
            return int(getattr(ctypes.CDLL(library), getter)())
    return None


def require_strides(got: Any, shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if any(size > 1 and have != want for size, have, want in zip(shape, got, wanted, strict=True)):
        raise NotImplementedError(f"The framework did not keep the input's strides {wanted}. Use a contiguous input.")
