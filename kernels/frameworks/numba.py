"""Numba's functions, on NumPy's arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..common.messages import WorkerSetup
from .interface.framework import Framework
from .interface.library import Library
from .numpy import NumpyAdapter


def _seed(seed: int) -> None:
    np.random.seed(seed)  # noqa: NPY002


class NumbaLibrary(Library):
    def __init__(self) -> None:
        import numba

        self.numba, self._seed = numba, numba.njit(_seed)

    def seed(self, seed: int) -> None:
        """Compiled code has a generator of its own."""
        self._seed(seed % 2**32)

    def settings(self) -> dict[str, object]:
        return {"Numba threads": self.numba.get_num_threads(), "chunk size": self.numba.get_parallel_chunksize()}


class NumbaAdapter(NumpyAdapter):
    def __init__(self, framework: Framework, setup: WorkerSetup) -> None:
        super().__init__(framework, setup)
        self.numba = self.names["numba"]
        self.version, self.threads = self.numba.__version__, self.numba.get_num_threads()

    def dtype(self, name: str) -> Any:
        if name in ("float16", "bfloat16"):
            raise NotImplementedError(f"Numba has no {name} on a CPU. Choose another dtype.")
        return super().dtype(name)

    def compiled_functions(self, made: Mapping[str, Any]) -> dict[str, Any]:
        kinds = self.numba.core.dispatcher.Dispatcher, self.numba.np.ufunc.dufunc.DUFunc
        return {name: value for name, value in made.items() if isinstance(value, kinds)}


def open_numba(device: str, dtype: str) -> tuple:
    import numba

    return {"numba": numba, "xp": np, "own_dtype": np.dtype(dtype)}, lambda array: array, lambda: None


framework = Framework(
    name="numba",
    title="Numba",
    adapter=NumbaAdapter,
    devices=("cpu",),
    module="numba",
    packages=("numba",),
    install="Run pip install numba.",
    names={"numba": "numba", "xp": "numpy"},
    script=(open_numba,),
    rank=8,
    is_optional=True,
    compile_seconds=120,
    library=NumbaLibrary,
    preallocates=True,
    thread_variables=("NUMBA_NUM_THREADS",),
    environment={"NUMBA_DISABLE_JIT": None, "NUMBA_BOUNDSCHECK": None},
)
