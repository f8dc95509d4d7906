"""Starts a helper process: `python -P boot.py MODULE ARGUMENT...`.

It loads this package by its path and under a private name. So the interpreter needs nothing of ours installed, and
the name `kernels`, which Hugging Face's package has too, stays free for the user's code.
"""

import importlib.util
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # In another environment PYTHONPATH arrives under this name, so that it comes after what is installed there.
    if (lent := os.environ.get("KERNELRACE_LENT_PATH")) is not None:
        added = [entry for entry in lent.split(os.pathsep) if entry and entry not in sys.path]
        sys.path += added
        os.environ["KERNELRACE_LENT_PATH"] = os.pathsep.join(added)
    spec = importlib.util.spec_from_file_location("_kernelrace", Path(__file__).with_name("__init__.py"))
    assert spec
    assert spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    importlib.import_module(f"{spec.name}.{sys.argv.pop(1)}").main()
