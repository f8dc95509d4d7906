"""`race` for functions, `speed_up` for a model, and `load` for a stored run. Also the `kernelrace` command.

In a wheel, this folder holds kernels, pages and app.py. Other projects own those names, so none is imported as such.
"""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernels.api.calling import load, race, speed_up

__all__ = ["load", "race", "speed_up"]


def _engine(module: str) -> ModuleType:
    name, here = f"{__name__}.kernels", Path(__file__).parent
    if name not in sys.modules and not (here / "kernels").is_dir():  # In a checkout it lies beside this folder.
        spec = importlib.util.spec_from_file_location(name, here.parent / "kernels" / "__init__.py")
        assert spec
        assert spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return importlib.import_module(f"{name}.{module}")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_engine("api.calling"), name)


def __dir__() -> list[str]:
    return __all__


def main() -> None:
    try:
        cli = _engine("commands.cli")
    except KeyboardInterrupt:  # Importing takes a moment.
        raise SystemExit(130) from None
    cli.main("kernelrace")
