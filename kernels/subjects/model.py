"""A model, as a subject. Its variants are the model as written, and the speed-ups."""

import ast
import contextlib
from typing import Any

from ..common import model_source
from ..common.axes import Axis, Choice, Listed, Size
from ..common.cases import Sweep
from ..common.errors import Refused
from ..common.messages import AS_WRITTEN, PASS, PASS_MEANINGS, PASSES, STEP
from ..common.units import Params
from ..experiment import FLOATS
from ..hardware import resources
from ..schema.records import Header, Measured, Source
from ..schema.request import ModelFile, Request
from . import recipe, speedups
from .interface import ScriptParts, Subject, Written

_FORM = "See docs/models.md for the form of a model file."
_SCRIPT_INPUTS = """
import copy, torch
own = {{"__name__": "model", **{{f"_{{name}}": value for name, value in globals().items()}}}}
exec({source!r}, own)
torch.manual_seed({seed})
model = own["Model"](*own.get("get_init_inputs", list)())
given = next(iter(own["get_examples"]())) if "get_examples" in own else own["get_inputs"]()
given = dict(given) if hasattr(given, "keys") else given
given = given if isinstance(given, (dict, list, tuple)) else [given]
args, kwargs = ([], given) if isinstance(given, dict) else (list(given), {{}})
run_it, own_loss, get_optimizer = (own.get(name) for name in ("call", "loss", "get_optimizer"))
as_drawn = lambda drawn=(args, kwargs): drawn
del own, given
"""
_SCRIPT_CALL = """
def modules_of(model):
    held = [model] if isinstance(model, torch.nn.Module) else getattr(model, "__dict__", model)
    held = held.values() if isinstance(held, dict) else held
    return torch.nn.ModuleList(each for each in held if isinstance(each, torch.nn.Module))


place(modules_of(model)).train(globals()["pass"] != "forward" or globals().get("mode") == "train")
if run_it or not isinstance(model, torch.nn.Module):  # NumPy's arrays stay what they are.
    args, kwargs = torch.utils._pytree.tree_map_only(torch.Tensor, place, as_drawn())
{making}


def call():
    return run_it(fast, *args, **kwargs) if run_it else fast(*args, **kwargs)
"""
_SCRIPT_STEP = """
def default_loss(fast, *args, **kwargs):
    result = run_it(fast, *args, **kwargs) if run_it else fast(*args, **kwargs)
    leaves = torch.utils._pytree.tree_leaves([getattr(result, "get", {{}}.get)("loss"), result])
    first = next(each for each in leaves if getattr(each, "requires_grad", False))
    return first.square().mean() if first.dim() else first


if globals()["pass"] == "step":
    optimizer = get_optimizer(fast) if get_optimizer else torch.optim.AdamW(modules_of(fast).parameters())
    step = torch.enable_grad()(make_step(fast, optimizer, own_loss or default_loss))
    call = lambda: step(*args, **kwargs)
"""


def script_for(making: str, header: Header) -> str:
    """A variant in an exported script. `making` defines `fast` from `model`, and may replace `make_step`."""
    has_step = any(case.get(PASS) == STEP for case in header.request.grid().cases)
    step = f"\n{_SCRIPT_STEP.format()}" * has_step
    plain = f"{recipe.make_step()}\n\n\n" * (has_step and "def make_step(" not in making)
    return (plain + _SCRIPT_CALL.format(making=making.strip()).lstrip() + step).strip()


def _bound_names(tree: ast.Module) -> set[str] | None:
    """None where an import of everything could bring any."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
    return None if "*" in names else names


class ModelSubject(Subject):
    own_code = True
    search = "recipes"
    own_defaults = keeps_builds = True
    setup_seconds = 300

    def __init__(self, file: ModelFile, threads: int | None) -> None:
        self._file, self._threads = file, threads or resources.usable_cores()
        self.workload = "model" if file.sent_axes is None else "sent_model"
        if file.sent_axes is not None:
            self.why_not_again = "This run had a model from Python, which is not stored. Call speed_up again."

    @property
    def title(self) -> str:
        return self._file.name

    def require_sound(self) -> None:
        if self._file.sent_axes is not None:
            return
        try:
            compile(self._file.source, "model", "exec", dont_inherit=True)
            names = _bound_names(ast.parse(self._file.source))
        except SyntaxError as error:
            line = f"Line {error.lineno} of the model ({(error.text or '').strip()[:120]})" if error.lineno else "It"
            raise Refused(f"{line} is not valid Python: {error.msg}. Correct it there.") from None
        except (ValueError, RecursionError, MemoryError) as error:
            raise Refused(f"The model cannot be read as Python: {error}. {_FORM}") from None
        if names is not None and "Model" not in names:
            other = " It has ModelNew, which is a rewrite of one." if "ModelNew" in names else ""
            remedy = "Give that name to a module's class, or to a function that returns a module."
            raise Refused(f"The file defines no Model.{other} {remedy}")
        if names is not None and not names & {"get_inputs", "get_examples"}:
            remedy = "Add a function that returns a list of arguments or a dict, or get_examples with batches of those."
            raise Refused(f"The file defines no get_inputs. {remedy}")

    def has_score(self) -> bool:
        if self._file.candidates or self._file.sent_axes is not None:  # speed_up has looked at its own arguments.
            return not self._file.candidates
        with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            tree = ast.parse(self._file.source)
            for node in ast.walk(tree):  # Within a function or a class, score is a common name for something else.
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    node.body = []
            names = _bound_names(tree)
            return names is None or "score" in names
        return False

    def for_worker(self, only_for: str) -> dict[str, Any]:
        return {"source": self._file.source}

    def variants(self) -> list[Written]:
        return [(name, "torch") for name in [AS_WRITTEN, *speedups.offered(self._threads)]]

    def _listed(self) -> Sweep:
        if self._file.sent_axes is not None:
            return self._file.sent_axes
        try:
            found = model_source.axes_of(self._file.source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):  # An imported run's source may be damaged.
            return {}
        return {name: [value] for name, value in found.items() if name not in ("dtype", "case")}

    def axes(self) -> dict[str, Axis]:
        axes: dict[str, Axis] = {}
        for name, values in self._listed().items():
            is_size = self._file.sent_axes is None and type(size := values[0]) is int and size > 1
            axes[name] = Listed(name, tuple(values), "")
            if is_size or (values == [1] and "batch" in name.lower()):
                axes[name] = Size(name, int(values[0]), max(256, 16 * int(values[0])), "")  # type: ignore[arg-type]
            elif self._file.sent_axes is None:
                axes[name] = Listed(name, (*values, *([0] if values != [0] else [1])), "")
        return axes | {"dtype": Choice("dtype", FLOATS, ""), PASS: Choice(PASS, (*PASSES, STEP), "", PASS_MEANINGS)}

    def held(self, variants: list[str]) -> Params:
        return {PASS: "forward"} | {name: values[0] for name, values in self._listed().items()}

    def usual_sweep(self) -> Sweep:
        return {name: values for name, values in self._listed().items() if len(values) > 1}

    def named_cases(self) -> dict[str, Params]:
        return {}

    def choose(self, request: Request) -> tuple[list[str], list[str]]:
        if other := next((backend for backend in request.backends if backend.family != "torch"), None):
            raise Refused(f"A model runs on torch, and not on {other}. torch.compile is among its speed-ups.")
        return [AS_WRITTEN, *(request.variants or (name for name, _ in self.variants()))], [*request.backends] or [
            "torch"
        ]

    def reference(self, backward: bool) -> Written:
        return AS_WRITTEN, "torch"

    def sources(self) -> list[Source]:
        """A speed-up's code depends on the model, so the run records it when it is tried."""
        return [Source(variant=AS_WRITTEN, framework="torch", code="def speed_up(model):\n    return model\n")]

    def summary(self, source: Source) -> str:
        if source.variant == AS_WRITTEN:
            return "Your model, unchanged"
        step = speedups.offered(self._threads).get(source.variant)
        return (
            step.does
            if step
            else "The steps in its name, together"
            if " + " in source.variant
            else "Only for that part of the model"
        )

    def header_fields(self, request: Request) -> dict[str, Any]:
        return {"palette": [AS_WRITTEN], "inputs_code": self._file.source}

    def script_parts(self, header: Header, points: list[Measured]) -> ScriptParts:
        source = model_source.with_names(self._file.source, self._listed())
        variants = {
            (each.variant, each.framework): script_for(f"{each.code}\n\nfast = speed_up(model)", header)
            for each in header.sources
        }
        return ScriptParts(_SCRIPT_INPUTS.format(source=source, seed=header.request.seed).strip(), variants)
