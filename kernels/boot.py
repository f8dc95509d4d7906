"""Starts a helper process: `python -P boot.py MODULE ARGUMENT...`.

It loads this package by its path and under a private name. So the interpreter needs nothing of ours installed, and
the name `kernels`, which Hugging Face's package has too, stays free for the user's code.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("_kernelrace", Path(__file__).with_name("__init__.py"))
    assert spec
    assert spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    importlib.import_module(f"{spec.name}.{sys.argv.pop(1)}").main()
