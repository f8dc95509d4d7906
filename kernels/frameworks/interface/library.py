"""The optional parts of a framework's file: what a user's code needs of it, and its automatic differentiation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...experiment import Call, Tensor


@dataclass(frozen=True)
class Sparse:
    """A sparse result on the host, which may be too large to fill in."""

    shape: tuple[int, ...]
    positions: np.ndarray
    """In the flattened array, each once."""
    values: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.positions.nbytes + self.values.nbytes


@dataclass
class CompilerUse:
    was_asked: bool = False
    has_run: bool = False
    """A call went into compiled code."""


@dataclass
class LoggedStop:
    """A graph break or a recompile, before it has been placed in the user's code."""

    kind: Literal["graph break", "recompile"]
    frames: list[tuple[str, int]]
    """The files and lines of the calls that led to it, the outermost first."""
    reason: str
    remedy: str
    is_after_a_break: bool = False


class Library(ABC):
    """A framework as anyone's code may import it, also in another framework's worker."""

    tensor_type: type | tuple[()] = ()

    @abstractmethod
    def seed(self, seed: int) -> None: ...

    @abstractmethod
    def settings(self) -> dict[str, object]:
        """Its state that holds for the whole process."""

    def to_host(self, tensor: Tensor) -> np.ndarray | Sparse | list[np.ndarray]:
        return np.asarray(tensor)

    def as_input(self, tensor: Tensor) -> tuple[np.ndarray, bool] | None:
        """An array with its layout, and whether it asks for gradients. None if it is to stay as it is."""
        return None

    def copied(self, tensor: Tensor) -> Tensor:
        """In memory of its own, which holds nothing else."""
        return tensor

    def device_of(self, tensor: Tensor) -> str:
        return "cpu"

    def reduced(self, value: Any) -> tuple | None:
        """As `__reduce__` would give it, for an object that its own pickle does not carry whole."""
        return None

    def waits(self) -> list[Call]:
        """One for each kind of GPU on which this process has made a tensor."""
        return []

    def arrays_in(self, value: Any) -> Iterator[np.ndarray]:
        """The weights of a module."""
        return iter(())

    def weights(self, value: Any) -> Iterator[tuple[str, Tensor]]:
        """A module's parameters and buffers, each with its name within it, or a bare parameter."""
        return iter(())

    def namespaces(self) -> dict[str, Any]:
        """The modules and classes whose functions code calls, by name. Replacing one would affect other variants."""
        return {}

    def allow_repeats(self) -> None:
        """In a worker, before a user's code, which runs many times there."""
        return

    def describe(self, value: Any) -> str | None:
        """Of a module or a tensor: a text that changes when someone changes its mode, layout or weights."""
        return None

    def as_started(self) -> AbstractContextManager:
        """Sets aside the settings that would change what the inputs draw."""
        return nullcontext()

    def compiling_strictly(self, notes: list[str]) -> AbstractContextManager:
        """Around a variant's setup and first call. Raises if its compiler falls back to eager."""
        return nullcontext()

    def logging_compiler(self, found: list[LoggedStop]) -> AbstractContextManager:
        return nullcontext()

    def prepare_compiler(self) -> None:
        """After each setup, which may have imported it."""
        return

    def relax_compiler(self) -> bool:
        """After a setup has failed: whether it may succeed now that what `prepare_compiler` set has given way."""
        return False

    def is_compiled(self, value: Any) -> bool:
        return False

    def watching_compiler(self, use: CompilerUse) -> AbstractContextManager:
        return nullcontext()

    def uncompiled(self) -> AbstractContextManager:
        return nullcontext()

    def forget_compiled(self) -> None:
        return


class Autograd(ABC):
    """Tensors keep their gradient in `grad`, and say in `requires_grad` whether they take part."""

    @abstractmethod
    def track(self, tensor: Tensor) -> None: ...

    @abstractmethod
    def is_floating(self, value: Any) -> bool: ...

    @abstractmethod
    def parameters(self, value: Any) -> Iterator[tuple[str, Tensor]]:
        """What gets a gradient in a module or a tensor, each with its name within it."""

    @abstractmethod
    def is_derived(self, value: Any) -> bool:
        """Whether it is a tensor that hangs on a graph."""

    @abstractmethod
    def switched_off(self) -> AbstractContextManager: ...

    @abstractmethod
    def like(self, tensor: Tensor, values: np.ndarray) -> Tensor:
        """These values with that tensor's device, dtype and layout."""

    @abstractmethod
    def backward(self, outputs: Sequence[Tensor], gradients: Sequence[Tensor], keep_graph: bool) -> None: ...
