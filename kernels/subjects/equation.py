"""From an einsum equation to a comparison of the ways to compute it."""

import re
from collections import Counter
from dataclasses import dataclass

from ..common.cases import Sweep
from ..common.errors import Refused
from ..schema.comparison import Comparison, Snippet

BATCH = "."
"""Stands for an ellipsis, which becomes one batch axis."""
MAX_OPERANDS = 8


@dataclass(frozen=True)
class Equation:
    text: str
    terms: list[str]
    output: str

    @property
    def indices(self) -> list[str]:
        return list(dict.fromkeys("".join(self.terms)))


def axis_name(index: str) -> str:
    return "batch" if index == BATCH else index


def parse_equation(text: str) -> Equation:
    text = "".join(text.split()).strip("'\"")
    term = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
    if not re.fullmatch(rf"{term}(?:,{term})*(?:->{term})?", text) or len(text) > 200:
        raise Refused("That is not an einsum equation. Use letters, commas, ... and ->, as in ij,jk->ik.")
    left, arrow, output = text.replace("...", BATCH).partition("->")
    terms, counts = left.split(","), Counter(left.replace(",", ""))
    if not counts:
        raise Refused("The equation has no index. Write one such as ij,jk->ik.")
    if len(terms) > MAX_OPERANDS:
        raise Refused(f"The equation has {len(terms)} operands. Use at most {MAX_OPERANDS}.")
    if not arrow:
        output = BATCH * (BATCH in counts) + "".join(sorted(i for i in counts if counts[i] == 1 and i != BATCH))
    if BATCH not in counts:
        output = output.replace(BATCH, "")
    elif BATCH not in output:
        raise Refused("An operand has ... but the output does not. Add ... after the arrow.")
    for index in output:
        if index not in counts:
            raise Refused(f"The output's index {index} is in no operand. Remove it, or add it to one.")
        if output.count(index) > 1:
            raise Refused(f"The output repeats the index {index}. Name it once.")
    return Equation(text, terms, output)


def _shape(groups: list[str]) -> str:
    """A shape in which each group of indices is merged into one axis."""
    sizes = [" * ".join(map(axis_name, group)) or "1" for group in groups]
    return f"({sizes[0]},)" if len(sizes) == 1 else f"({', '.join(sizes)})"


def _arranged(code: str, have: str, want: str) -> str:
    return code if have == want else f"{code}.permute({', '.join(str(have.index(index)) for index in want)})"


def _only(indices: str, among: str) -> str:
    return "".join(index for index in indices if index in among)


def _without(indices: str, others: str) -> str:
    return "".join(index for index in indices if index not in others)


def _broadcast(code: str, have: str, order: str) -> str:
    """In that order, with an axis of 1 for each inner index that it lacks."""
    code = _arranged(code, have, _only(order, have))
    axes = [":" if index in have else "None" for index in order.lstrip(_without(order, have))]
    return f"{code}[{', '.join(axes)}]" if "None" in axes else code


def _broadcast_matmul(equation: Equation, names: list[str]) -> str | None:
    """As people write it by hand: one index each for rows and columns, and the others broadcast."""
    if len(equation.terms) != 2:
        return None
    left, right = equation.terms
    summed = _without("".join(equation.indices), equation.output)
    row, column = _without(left, right + BATCH)[-1:], _without(right, left + BATCH)[-1:]
    if not (row and column and len(summed) == 1 and summed in left and summed in right):
        return None
    batch = _without(equation.output, row + column)
    product = (
        f"({_broadcast(names[0], left, batch + row + summed)} @ {_broadcast(names[1], right, batch + summed + column)})"
    )
    return _arranged(product, batch + row + column, equation.output)


def _multiply_then_sum(equation: Equation, names: list[str]) -> str:
    summed = _without("".join(equation.indices), equation.output)
    order = equation.output + summed
    product = " * ".join(_broadcast(name, term, order) for name, term in zip(names, equation.terms, strict=True))
    return f"({product}).sum({tuple(range(len(equation.output), len(order)))})" if summed else product


def _flat_matmul(equation: Equation, names: list[str]) -> str | None:
    """Left to right, as batched products. None where an index is summed within one operand alone."""
    code, have = names[0], equation.terms[0]
    for position, term in enumerate(equation.terms[1:], 1):
        later = equation.output + "".join(equation.terms[position + 1 :])
        shared = _only(have, term)
        batch, summed = _only(shared, later), _without(shared, later)
        rows, columns = _without(have, shared), _without(term, shared)
        if not summed or _without(rows + columns, later):
            return None
        left = _grouped(code, have, [*batch, rows, summed])
        right = _grouped(names[position], term, [*batch, summed, columns])
        code, have = f"({left} @ {right})", batch + rows + columns
        if len(rows) != 1 or len(columns) != 1:
            code += f".reshape({_shape(list(have))})"
    return _arranged(code, have, equation.output)


def _grouped(code: str, have: str, groups: list[str]) -> str:
    code = _arranged(code, have, "".join(groups))
    return code if all(len(group) == 1 for group in groups) else f"{code}.reshape({_shape(groups)})"


def equation_comparison(equation: Equation, axes: Sweep) -> Comparison:
    # Indices are single letters, so two-letter operand names cannot clash with them.
    names = [f"x{position}" for position in range(len(equation.terms))]
    shapes = [_shape(list(term)) for term in equation.terms]
    call = f"einsum({equation.text!r}, {', '.join(names)}"
    forms = [("einsum", "torch", f"torch.{call})"), ("einsum", "numpy", f"np.{call})")]
    if len(names) > 1:
        forms.append(("optimised einsum", "numpy", f"np.{call}, optimize=True)"))
        if all(len(set(term)) == len(term) for term in equation.terms):
            products = dict.fromkeys(filter(None, [_broadcast_matmul(equation, names), _flat_matmul(equation, names)]))
            forms += [
                (name, "torch", code) for name, code in zip(("matmul", "flattened matmul"), products, strict=False)
            ]
            forms.append(("multiply then sum", "torch", _multiply_then_sum(equation, names)))
    return Comparison(
        title=f"einsum {equation.text}",
        inputs="\n".join(f"{name} = rng.standard_normal({shape})" for name, shape in zip(names, shapes, strict=True)),
        axes=axes,
        variants=[Snippet(name=name, framework=framework, code=code) for name, framework, code in forms],
    )
