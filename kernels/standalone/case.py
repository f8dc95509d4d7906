"""What a script needs at one case, whatever is raced."""

import dataclasses
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..library import Sparse
from ..worker.answers import Answer, Called, from_scipy, is_scipy_sparse, read_with
from ..worker.clocks import Built, looped
from ..worker.passes import Passes

Fields = dict[str, Any]


@dataclass
class Opened:
    """A backend."""

    names: Fields
    """What variants see, and any of these hooks: `compile_call` wraps a call, `adopt` moves a module, `widen` makes
    a value float64, `uses_tf32` tells that, and `autograd` differentiates."""
    place: Callable[[np.ndarray], Any]
    wait: Callable[[], object]

    def hook(self, name: str, value: Any) -> Any:
        return self.names[name](value) if name in self.names else value


def to_array(value: Any) -> Any:
    if is_scipy_sparse(value):
        return from_scipy(value)
    if "sparse" in str(getattr(value, "layout", "")):
        entries = value.detach().cpu().to_sparse_coo().coalesce()
        if not entries.dense_dim():
            positions = np.asarray(np.ravel_multi_index(tuple(entries.indices().numpy()), entries.shape))
            return Sparse(tuple(entries.shape), positions, to_array(entries.values()))
        value = entries.to_dense()
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.resolve_conj() if hasattr(value, "resolve_conj") else value
        return (value.float() if dtype_of(value).startswith(("bfloat", "float8")) else value).numpy()
    array = np.asarray(value.to_numpy() if hasattr(value, "to_numpy") else value)
    return array.astype(np.float32) if array.dtype.kind == "V" and not array.dtype.fields else array


def dtype_of(tensor: Any) -> str:
    name = str(getattr(tensor, "dtype", "")).rpartition(".")[2].lower()
    return f"float{name[1:]}" if name in ("f16", "f32", "f64") else name


def seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    for module, function in (("torch", "manual_seed"), ("paddle", "seed")):
        if module in sys.modules:
            getattr(sys.modules[module], function)(seed)


class Case(ABC):
    def __init__(self, run: Fields, params: Fields, folder: Path) -> None:
        """`folder` is this case's own, and all the script's processes share it."""
        self.run, self.params, self.folder = run, params, folder
        self.seed, self.dtype = run["seed"], str(params.get("dtype", run["dtype"]))

    def passes(self, backend: Opened, wanted: list[str] | None = None, any_order: bool = False) -> Passes:
        autograd = backend.names.get("autograd")
        return Passes(autograd, to_array, self.params.get("pass"), self.seed, self.dtype, wanted, any_order)

    def compiled(self, backend: Opened, built: Built) -> Built:
        once = backend.hook("compile_call", built.once)
        return built if once is built.once else dataclasses.replace(built, once=once, loop=looped(once))

    def answer(self, backend: Opened, called: Called) -> Answer:
        backend.wait()
        answer = read_with(to_array, dtype_of, called)
        if backend.names.get("uses_tf32", lambda: False)():
            answer.dtypes.add("tf32")
        return answer

    @abstractmethod
    def prepare(self, line: Fields, backend: Opened) -> Built: ...

    @abstractmethod
    def verdict(self, line: Fields, backend: Opened, built: Built, is_first_call: bool) -> str:
        """On one more call. It starts with "agrees", "DIFFERS" or "unchecked"."""
