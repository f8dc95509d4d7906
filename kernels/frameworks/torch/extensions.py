"""The C++ and CUDA extensions that a candidate builds."""

import functools
import inspect
from pathlib import Path
from typing import Any

from torch.utils import cpp_extension


def _is_cuda(given: dict[str, Any]) -> bool:
    files = given.get("sources") or []
    has_cuda_file = any(str(each).endswith(".cu") for each in ([files] if isinstance(files, str) else files))
    return bool(given.get("cuda_sources") or given.get("with_cuda") or has_cuda_file)


def build_in(folder: Path, device: str) -> None:
    """For the rest of this process. By default torch builds all extensions of one name in one place."""

    def wrapped(load: Any) -> Any:
        @functools.wraps(load)
        def load_apart(*args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(load).bind(*args, **kwargs).arguments
            # With nvcc at hand it would compile for a minute, and its kernels would then do nothing, in silence.
            if _is_cuda(given) and device != "cuda":
                raise RuntimeError("Its extension is CUDA code.")
            (own := folder / given["name"]).mkdir(parents=True, exist_ok=True)
            (own / "lock").unlink(missing_ok=True)  # A build that was stopped leaves it, and torch would wait for ever.
            # Only a quiet build has the compiler's messages in its error.
            return load(**given | {"build_directory": str(own), "verbose": False})

        return load_apart

    cpp_extension.load, cpp_extension.load_inline = map(wrapped, (cpp_extension.load, cpp_extension.load_inline))
