import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.common.errors import Refused
from kernels.runner.planning import plan
from kernels.schema.request import Request
from kernels.storage import drafts
from kernels.subjects.comparison import ComparisonSubject
from kernels.subjects.comparison_file import examples, read_comparison, write_comparison, write_request
from tests.support import comparison

CLEAN = '''title = "Größe 大小"
inputs = """
größe = rng.random(n)  # 注释
b = 2
"""

[axes]
n = [4, 8]

[[variants]]
name = "é"
framework = "numpy"
code = "größe * b"
'''


def indented(by):
    return CLEAN.replace("\ngröße", f"\n{by}größe").replace("\nb =", f"\n{by}b =").replace('\n"""', f'\n{by}"""')


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        indented("\t").encode(),
        indented("    ").encode(),
    ],
    ids=["bom", "utf-16", "crlf", "tabs", "spaces"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert read_comparison(saved) == read_comparison(CLEAN.encode())


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("inputs", "imputs", "Did you mean 'inputs'"),
        ("[[variants]]", "[[variant]]", "Did you mean 'variants'"),
        ("framework", "framwork", "Did you mean 'framework'"),
        ('"numpy"', '"pytorch"', "Did you mean 'torch'"),
        ('code = "größe * b"', "", "variants.1.code"),
        ("n = [4, 8]", "n = []", "no values"),
        ("n = [4, 8]", "n = [4, 8]\ncheck = false", "Move it to the top"),
        ("n = [4, 8]", '"a b" = [4]', "free Python name"),
        ("n = [4, 8]", "n = [4,", "line"),
        ("title", "```toml\ntitle", "Markdown"),
        ("n = [4, 8]", "n =\N{NO-BREAK SPACE}[4, 8]", "Line 8 has a no-break space"),
        (CLEAN, "", "has no variants"),
        ("n = [4, 8]", 'pass = ["backwards"]', "Did you mean 'backward'"),
        ("inputs", 'check = "any order"\ninputs', "Did you mean 'any-order'"),
        ("inputs", "tolerance = -1\ninputs", "tolerance"),
        ("inputs", 'host = "b"\ngrad = ["b"]\ninputs', "both host and grad"),
        ('name = "é"', 'name = "é"\nthreads = 0', "threads"),
        ('name = "é"', 'name = "é"\nenv = { "A=B" = "c" }', "environment variable"),
        ('name = "é"', 'name = "é"\ncompare = "result"', "Move it to the top"),
        ('name = "é"', 'name = "é"\ntolerance = -1', "tolerance"),
    ],
)
def test_a_mistake_in_a_file_is_named(old, new, told):
    with pytest.raises(Refused, match=told):
        read_comparison(CLEAN.replace(old, new).encode())


@given(st.text(st.sampled_from("a \n\\\"'#é\t\x01"), max_size=20))
def test_any_code_survives_download_and_upload(text):
    written = comparison(
        {"code": f"x{text}x", "setup": f"y\n{text}y", "name": f"n{text}"}, inputs=f"z{text}", check=False
    )
    assert read_comparison(write_comparison(written).encode()) == written


@pytest.mark.parametrize("example", examples().values(), ids=lambda each: each.title[:12])
def test_a_draft_is_stored_and_gives_back_its_comparison(example):
    drafts.save(draft := drafts.Draft.of(example))
    assert drafts.load(draft.id).comparison() == example
    assert drafts.load(f"../drafts/{draft.id}") is None


def test_every_key_survives_a_draft_and_a_download():
    variant = {"code": "a", "threads": 1, "env": {"A": "b=c", "N": 2}, "isolate": True}
    written = comparison(variant, check="any-order", tolerance=0.01, grad=[], host=["a"])
    assert read_comparison(write_comparison(drafts.Draft.of(written).comparison()).encode()) == written


def test_a_file_in_a_legacy_code_page_is_refused_with_its_line():
    with pytest.raises(Refused, match=r"Line 2 .* Save the file as UTF-8"):
        read_comparison('check = true\ntitle = "Größe"'.encode("cp1252"))


def test_a_framework_may_be_spelt_with_capitals():
    assert read_comparison(CLEAN.replace('"numpy"', '"NumPy"').encode()) == read_comparison(CLEAN.encode())


def test_a_value_from_outside_cannot_put_text_into_a_numeric_axis():
    with pytest.raises(Refused, match="holds numbers"):
        ComparisonSubject(comparison("a")).axis("n").accept("1); print(2")


def test_a_files_dtype_and_threads_apply_unless_the_request_has_its_own():
    written = write_request(Request(comparison=comparison("a"), dtype="float64", threads=3))
    asked = Request(comparison=read_comparison(written.encode()))
    usual, own = plan.complete(asked), plan.complete(asked.changed(dtype="float16", threads=1))
    assert (usual.dtype, usual.threads, own.dtype, own.threads) == ("float64", 3, "float16", 1)
