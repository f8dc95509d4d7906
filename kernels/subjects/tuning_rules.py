"""Which configurations of a user's variant apply at a case. `where` is read without running any of their code."""

import ast
import copy
import functools
import itertools
import keyword
import math
from collections.abc import Collection

from simpleeval import EvalWithCompoundTypes

from ..common import configurations, units
from ..common.errors import Refused
from ..common.units import Params
from ..schema.comparison import Snippet

MAX_CONFIGURATIONS = 256
_MOST_COMBINATIONS = 20_000
_FUNCTIONS = {each.__name__: each for each in (min, max, abs, len, int)}
_EXAMPLE = 'where = "block * unroll <= n"'


@functools.lru_cache(maxsize=256)
def _parsed(where: str) -> ast.expr:
    return ast.parse(f"({where}\n)", mode="eval").body


def _names(snippet: Snippet) -> set[str]:
    return {node.id for node in ast.walk(_parsed(snippet.where)) if isinstance(node, ast.Name)}


def with_values(where: str, values: Params) -> str:
    """A `where` as Python, with these values in place of their names. Empty if no other name is left in it."""

    class Filled(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.parse(repr(values[node.id]), mode="eval").body if node.id in values else node

    try:
        filled = Filled().visit(copy.deepcopy(_parsed(where.strip() or "True")))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # An imported run's may be damaged.
        return ""
    is_open = any(isinstance(node, ast.Name) and node.id not in _FUNCTIONS for node in ast.walk(filled))
    needs_brackets = isinstance(filled, ast.BoolOp | ast.IfExp)
    return "" if not is_open else f"({ast.unparse(filled)})" if needs_brackets else ast.unparse(filled)


def require_sound(snippet: Snippet, axes: Collection[str], taken: Collection[str]) -> None:
    name = snippet.name
    for parameter, values in snippet.tune.items():
        if not parameter.isidentifier() or keyword.iskeyword(parameter) or parameter in (*taken, "device"):
            raise Refused(
                f"A parameter of {name} cannot be named {parameter!r}. Use a free Python name, such as block."
            )
        if parameter in axes:
            raise Refused(f"{parameter} is both an axis and a parameter of {name}. Keep it in one place only.")
        if not values:
            raise Refused(f"The parameter {parameter} of {name} has no values. List some, such as [64, 256].")
    if (count := math.prod(len(set(each)) for each in snippet.tune.values())) > _MOST_COMBINATIONS:
        raise _too_many(snippet, f"{count:,} combinations", f"and where can sift at most {_MOST_COMBINATIONS:,}. ")
    if not snippet.where.strip():
        return
    if not snippet.tune:
        raise Refused(f"{name} has where but no parameters. List those under tune, or remove it.")
    try:
        strangers = _names(snippet) - {*snippet.tune, *axes, *_FUNCTIONS}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Refused(f"The where of {name} is no Python expression. Write one such as {_EXAMPLE}.") from None
    if strangers:
        known = f"its parameters, the axes and {units.joined(list(_FUNCTIONS))}"
        raise Refused(f"The where of {name} uses {min(strangers)}, but sees only {known}. Correct the name.")


def _too_many(snippet: Snippet, count: str, more: str = "") -> Refused:
    sizes = " × ".join(f"{len(set(values))} of {parameter}" for parameter, values in snippet.tune.items())
    limit = f"At most {MAX_CONFIGURATIONS} are tuned at one size{', ' if more else '. '}{more}"
    return Refused(f"{snippet.name} has {count}: {sizes}. {limit}List fewer values, or narrow them as in {_EXAMPLE}.")


def applying(snippet: Snippet, params: Params) -> list[Params]:
    reader = EvalWithCompoundTypes(functions=_FUNCTIONS)

    def applies(configuration: Params) -> bool:
        reader.names = params | configuration
        try:
            return bool(reader.eval(snippet.where, _parsed(snippet.where)))
        except Exception as error:
            place = units.settings({name: each for name, each in reader.names.items() if name in _names(snippet)})
            raise Refused(f"The where of {snippet.name} fails with {place}: {error}. Correct it.") from None

    found = filter(applies if snippet.where.strip() else None, configurations.every(snippet.tune))
    if len(first := list(itertools.islice(found, MAX_CONFIGURATIONS + 1))) > MAX_CONFIGURATIONS:
        raise _too_many(snippet, f"{len(first) + sum(1 for _ in found):,} configurations")
    return first
