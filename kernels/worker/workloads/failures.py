"""Turns what a worker raised into an outcome and a reason that users can act on."""

import errno
import re
import traceback
from collections.abc import Mapping
from pathlib import Path

from ... import frameworks
from ...common import units
from ...common.messages import Outcome
from ...frameworks.interface.framework import Adapter
from .passes import NoGradient
from .snippets import users_line
from .workload import ERROR, CannotRun, DoesNotFit, WrongResult

_OUT_OF_MEMORY = re.compile(
    r"out.of.(\w+ )?memory|can't allocate memory|not enough memory|failed to (re)?allocate|fail to alloc"
    r"|bad_alloc|ResourceExhausted|virtual memory allocation",
    re.IGNORECASE,
)
_NOT_OFFERED = re.compile(
    r"not implemented for|is not registered|not supported|does(n't| not) (support|64bits)"
    r"|unsupported (data ?)?type",
    re.IGNORECASE,
)
_GPU_ERROR = re.compile(
    r"CUDA[ _]error|cudaError|CUBLAS_STATUS|device-side assert|DEVICE_LOST|Error \[CUDA\]"
    r"|HIP error|hipError|(HIP|ROC)BLAS_STATUS|Error \[HIP\]|UR_RESULT_ERROR|Native API failed",
    re.IGNORECASE,
)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def spoils_worker(error: BaseException) -> bool:
    """After a GPU error every later call on that context fails too."""
    return bool(_GPU_ERROR.search(str(error)))


def lost_scratch(error: BaseException, scratch: Path | None) -> bool:
    """Whether the fault is the temporary folder's, which no variant is to be blamed for."""
    if not scratch or not isinstance(error, OSError):
        return False
    return not scratch.is_dir() or (error.errno in _NO_ROOM and not users_line(error, scratch))


def _message(error: BaseException, adapter: Adapter | None) -> str:
    if isinstance(error, SystemExit):
        return f"The code called exit({error.code!r})."
    text = error.msg if isinstance(error, SyntaxError) and error.lineno else str(error)
    text = _COLOURS.sub("", text.rpartition("Error Message Summary:")[2]).encode(errors="replace").decode()
    lines = [line.strip() for line in text.splitlines() if line.strip(" -^")]
    if adapter:
        lines = adapter.error_lines(error, lines)
    return f"{type(error).__name__}: {units.clipped(' '.join(lines), 400)}".removesuffix(": ")


def _from_framework(error: BaseException) -> bool:
    """Python says "not supported" of our own mistakes too, in a TypeError. A framework's C++ raises RuntimeError."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    origins = {type(error).__module__, *(str(frame.f_globals.get("__name__")) for frame in frames[-1:])}
    modules = {framework.module for framework in frameworks.registry().values()}
    return isinstance(error, RuntimeError) or any(origin.partition(".")[0] in modules for origin in origins)


def classify(
    error: BaseException, scratch: Path | None, refusals: Mapping[str, str], adapter: Adapter | None
) -> tuple[Outcome, str]:
    text = str(error)
    if isinstance(error, WrongResult | NoGradient):
        return "wrong", text
    if isinstance(error, CannotRun):
        return "out_of_memory" if isinstance(error, DoesNotFit) else "error", text
    where = scratch and users_line(error, scratch, adapter.traced_from(error) if adapter else "")
    message = _message(error, adapter)
    if where:
        message = f"In {where}: {message}"
    is_a_slip = where and isinstance(error, SyntaxError | NameError | AttributeError)
    for part, reason in refusals.items():
        if part in f"{text} {where}" and not is_a_slip:
            return "unsupported", reason.replace(ERROR, message)
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(text):
        return "out_of_memory", f"Out of memory, so use a smaller size. {message}"
    if isinstance(error, NotImplementedError) and not where and not _NOT_OFFERED.search(text):
        return "unsupported", text
    if _NOT_OFFERED.search(text) and (isinstance(error, NotImplementedError) or (not where and _from_framework(error))):
        return (
            "unsupported",
            f"The framework cannot do that on this device, so try another dtype or framework. {message}",
        )
    return "error", message
