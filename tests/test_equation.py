import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels.common.errors import Refused
from kernels.subjects.equation import axis_name, equation_comparison, parse_equation


@st.composite
def equations(draw):
    terms = draw(
        st.lists(
            st.lists(st.sampled_from("ijkaB."), max_size=4).filter(lambda t: t.count(".") < 2), min_size=1, max_size=3
        ).filter(any)
    )
    indices = sorted({index for term in terms for index in term})
    output = [index for index in draw(st.permutations(indices)) if index == "." or draw(st.booleans())]
    arrow = draw(st.sampled_from(["", "->" + "".join(output)]))
    return (",".join(map("".join, terms)) + arrow).replace(".", "...")


def forms(text, sizes=(2, 3, 4, 1, 5, 2)):
    equation = parse_equation(text)
    axes = dict(zip(map(axis_name, equation.indices), sizes, strict=False))
    written = equation_comparison(equation, {})
    names = {"rng": np.random.default_rng(0), **axes}
    exec(written.inputs, names)
    arrays = {name: value for name, value in names.items() if isinstance(value, np.ndarray)}
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    given_to = {"numpy": {"np": np, **arrays}, "torch": {"torch": torch, **tensors}}
    results = {
        (each.name, each.framework): eval(each.code, axes | given_to[each.framework]) for each in written.variants
    }
    return results, np.einsum(text, *arrays.values())


@settings(max_examples=600)
@given(equations(), st.permutations([2, 3, 4, 1, 5, 2]))
def test_every_generated_form_equals_numpys_einsum(text, sizes):
    results, expected = forms(text, sizes)
    for name, result in results.items():
        assert np.shape(result) == np.shape(expected), name
        assert np.allclose(np.asarray(result), expected), name


@pytest.mark.parametrize("text", ["ij,jk", "btnf,kfc->btknc", "ijk,...ikl->...ijl", "ij,jk,kl->il", "nc,nc->n"])
def test_a_contraction_gets_the_matmul_and_multiply_forms(text):
    results, expected = forms(text)
    assert np.allclose(results["matmul", "torch"].numpy(), expected)
    assert np.allclose(results["multiply then sum", "torch"].numpy(), expected)


@pytest.mark.parametrize("text", ["", "ij->k", "ij->ii", "i1,j", "...i->i", "i');print('"])
def test_a_bad_equation_is_refused(text):
    with pytest.raises(Refused):
        parse_equation(text)


def test_matmul_is_written_as_people_write_it():
    written = equation_comparison(parse_equation("btnf,kfc->btknc"), {})
    assert {each.name: each.code for each in written.variants}["matmul"] == "(x0[:, :, None, :, :] @ x1)"
