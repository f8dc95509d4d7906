"""How the workers of one case hand each other the reference's answer: as files in their temporary folder."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np


class Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy's own form names private modules, which another environment's NumPy may lack."""
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            return NotImplemented
        raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return np.ndarray, (value.shape, value.dtype, pickle.PickleBuffer(raw.data))


class Exchange:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has(self, name: str) -> bool:
        return (self._folder / f"{name}.pickle").exists()

    def get(self, name: str) -> Any:
        return pickle.loads((self._folder / f"{name}.pickle").read_bytes()) if self.has(name) else None

    def put(self, name: str, value: object) -> None:
        """Whole or not at all, since a worker may be ended at any moment."""
        draft = self._folder / "draft"
        with draft.open("wb") as file:
            Pickler(file, 5).dump(value)
        draft.replace(self._folder / f"{name}.pickle")
