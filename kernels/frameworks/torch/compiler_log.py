"""Graph breaks and recompiles, read from the log that TORCH_LOGS=graph_breaks,recompiles would print."""

import contextlib
import logging
import re
import sys
import traceback
from collections.abc import Iterator

import torch

from ...common import units
from ..interface.library import LoggedStop

_LOGS = ("symbolic_convert.__graph_breaks", "convert_frame.__graph_breaks", "guards.__recompiles")
_FRAME = re.compile(r'File "(.+)", line (\d+), in ')
_RESUMED = "torch_dynamo_resume_in"
# Each has a pattern for torch's words, the cause in ours, and the usual remedy.
_BREAKS = (
    (
        r"Tensor\.(item|tolist)\b|_local_scalar_dense|[Dd]ata.dependent operator",
        "It turns a tensor into a Python value, as `.item()`, `.tolist()`, `int()` and `float()` do.",
        "Keep the value a tensor, or read it outside the compiled function.",
    ),
    (
        r"Data-dependent (branching|jump|assert)|data-dependent expression",
        "It branches on a tensor's value.",
        "Compute both sides and choose with `torch.where`, or use `torch.cond`.",
    ),
    (
        r"`print`|\bprint\b.*builtin|builtin.*\bprint\b|[Ll]ogg(ing|er)|warnings\.warn",
        "It prints or logs.",
        "Remove that, or put it under `if not torch.compiler.is_compiling():`.",
    ),
    (
        r"[Dd]ynamic shape operator|[Dd]ynamic slicing|shape depends on input",
        "The shape of its result depends on the data, as with a boolean mask, `nonzero` or `unique`.",
        "Keep the shape fixed with `torch.where` or `masked_fill`, or set "
        "`torch._dynamo.config.capture_dynamic_output_shape_ops = True`.",
    ),
    (
        r"graph_break\(\)|(compiler|_dynamo)\.disable",
        "The code asks for a break here, with `graph_break` or `torch.compiler.disable`.",
        "Remove that if the compiler can now take the code.",
    ),
    (
        r"wrap(s|ped)? (an? )?(RNN|nn\.(RNN|LSTM|GRU))",
        "torch.compile leaves RNN, LSTM and GRU layers alone.",
        "Compile the layers around them.",
    ),
)
_FOR_FOREIGN_CODE = "Move that call out of the compiled function, or register it with `torch.library.custom_op`."
_RECOMPILES = (
    (
        r"tensor '(?P<name>.*)' size mismatch at index (?P<axis>\d+)\. expected (?P<old>\d+), actual (?P<new>\d+)",
        "Axis {axis} of {name} changed from {old} to {new}.",
        "Once is usual. `dynamic=True` spares it. If it goes on, pad the batches to a few shapes.",
    ),
    (
        r"tensor '(?P<name>.*)' (?P<what>dtype|stride|rank|requires_grad|dispatch key set) mismatch",
        "The {what} of {name} changed.",
        "Give it the same kind of tensor in every call.",
    ),
    (
        r"GLOBAL_STATE changed: (?P<what>[\w ]+)",
        "torch's setting {what} changed between calls.",
        "Make every call under the same settings.",
    ),
    (
        r"(?P<name>[^\s(]+)\.size\(\)\[(?P<axis>\d+)\]",
        "Axis {axis} of {name} took a size that the compiled code had ruled out, such as 1.",
        "Pad the batches to a few shapes.",
    ),
    (
        r"^(?:len\()?(?P<name>[^\s()]+)\)? (==|is) ",
        "The Python value of {name} changed, and the compiler had built it in.",
        "Pass it as a tensor, or keep it out of the compiled function.",
    ),
)


def _frames(text: str) -> list[tuple[str, int]]:
    return [(file, int(line)) for file, line in _FRAME.findall(text)]


def _graph_break(record: logging.LogRecord) -> LoggedStop | None:
    """None for torch's short repeat of a break that it has logged."""
    *told, stack = re.split(r"User code traceback:|in the following user code:", record.getMessage())
    if not told:
        return None
    text = str(record.exc_info[1]) if record.exc_info else told[0].partition("Graph Break Reason:")[2]
    explained = re.search(r"(.*)\n\s*Explanation: (.*)", text)
    title, explanation = explained.groups() if explained else (text.strip().partition("\n")[0], "")
    first_sentence = re.split(r"(?<=[.`]) (?=[A-Z])", explanation)[0].replace("Dynamo", "The compiler")
    unknown = (
        units.clipped(first_sentence or title, 200),
        _FOR_FOREIGN_CODE * ("skipped" in title or "builtin" in title),
    )
    known = (words for pattern, *words in _BREAKS if re.search(pattern, f"{title} {explanation}"))
    reason, remedy = next(known, unknown)
    loop = " It is in a loop, so the whole function around the loop runs eagerly." * ("break in loop" in text)
    return LoggedStop("graph break", _frames(stack), reason + loop, remedy)


def _named(source: str) -> str:
    """torch's own names for values mean nothing to the user."""
    return "an intermediate result" if source.startswith("___") else f"`{source[:80]}`"


def _recompile(record: logging.LogRecord) -> LoggedStop | None:
    """Of the failed guards, the first is that of the latest compile. No value is kept, since it is the user's data."""
    found = re.search(
        r"function (\S+) in (.+):(\d+)\n.*\n\s*- (?:\S+: )?(.*)((?:\n(?!\s*- \S+: ).*)*)", record.getMessage()
    )
    if not found or "BACKEND_MATCH" in found[4]:  # Another variant has compiled the same function.
        return None
    function, file, line, guard, stack = found.groups()
    reason, remedy = "Something that the compiled code relies on changed.", "`TORCH_LOGS=recompiles` prints what."
    for pattern, cause, cure in _RECOMPILES:
        if match := re.search(pattern, guard.partition("  #")[0]):
            parts = {key: _named(each) if key == "name" else each.strip() for key, each in match.groupdict().items()}
            reason, remedy = cause.format(**parts), cure
            break
    above = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_stack()]
    frames = [*above, (file, int(line)), *_frames(stack)]
    return LoggedStop("recompile", frames, reason, remedy, is_after_a_break=function.startswith(_RESUMED))


@contextlib.contextmanager
def logging_stops(found: list[LoggedStop]) -> Iterator[None]:
    def note(record: logging.LogRecord) -> bool:
        stop = (_recompile if record.name.endswith("recompiles") else _graph_break)(record)
        # A function that is compiled again takes with it all its pieces that follow a break.
        is_an_echo = stop and stop.is_after_a_break and any(each.remedy == stop.remedy for each in found)
        if stop and not is_an_echo:
            found.append(stop)
        return False

    with contextlib.ExitStack() as restore:
        for log in (logging.getLogger(f"torch._dynamo.{name}") for name in _LOGS):
            restore.callback(log.setLevel, log.level)
            restore.callback(log.removeFilter, note)
            log.setLevel(logging.DEBUG)
            log.addFilter(note)
        switched_on = torch._logging._internal.log_state.artifact_names
        restore.callback(switched_on.difference_update, {"recompiles"} - switched_on)
        switched_on.add("recompiles")
        if utils := sys.modules.get("torch._dynamo.utils"):
            utils.reset_graph_break_dup_checker()
        yield
