"""The Model page: from a file to the lines to paste."""

import re

from playwright.sync_api import expect

from benchmarks.browser import button, click, until_idle
from kernels.storage import store
from tests.dashboard.driving import choose, code_of, downloaded, field, pressed_run, type_code, type_into
from tests.dashboard.test_every_chart import PROBLEMS
from tests.support import cli_json
from tests.test_candidates import PRICED as PRICED_PROBLEM
from tests.test_candidates import priced, source
from tests.test_generation import LANGUAGE_MODEL, NEAR_TIE
from tests.test_models import PRICED


def test_what_is_typed_is_checked_kept_and_run_and_stop_keeps_what_was_timed(page):
    page.goto("/model")
    type_code(page, "Model file", "class Model(:")
    click(page, "Run")
    expect(page.get_by_text("Line 1 of the model")).to_be_visible()
    type_code(page, "Model file", PRICED)
    request = pressed_run(page)
    assert (request.model.source, request.fixed["batch_size"]) == (PRICED, 2)
    expect(page.get_by_role("heading", name="That is not confirmed")).to_be_visible()
    expect(page.get_by_text("Trying").filter(has_text="left")).to_be_visible()
    click(page, "Stop")
    expect(page.get_by_text("What had finished is kept.")).to_be_visible()
    page.reload()
    expect(page.locator(".race-chart")).to_contain_text("channels last")
    page.get_by_text("Your model", exact=True).click(delay=100)
    assert code_of(page, "Model file") == PRICED


def test_a_hub_model_is_opened_as_a_file_and_nothing_runs(page):
    page.goto("/model")
    for first_screen in (page.get_by_placeholder("distilbert/distilgpt2"), button(page, "A small transformer")):
        expect(first_screen).to_be_in_viewport(ratio=1)
    page.get_by_placeholder("distilbert/distilgpt2").fill("someone/tiny")
    page.keyboard.press("Enter")
    expect(page.get_by_text("tokens").first).to_be_visible()
    until_idle(page)
    assert '"someone/tiny"' in code_of(page, "Model file")
    assert store.run_ids() == []

    page.get_by_role("radio", name="Generate").click(delay=100)
    type_into(page, "Prompt", 'A "quoted" word')
    expect(page.get_by_text("new_tokens").first).to_be_visible()
    for task, count in {"Forward": 0, "Generate": 1}.items():
        page.get_by_role("radio", name=task).click(delay=100)
        expect(page.get_by_role("textbox", name="Prompt", exact=True)).to_have_count(count)
    expect(field(page, "Prompt")).to_have_value('A "quoted" word')
    assert """_PROMPT = 'A "quoted" word'""" in code_of(page, "Model file")


def test_the_texts_stand_side_by_side_under_the_rates(page, tmp_path):
    (path := tmp_path / "tied.py").write_text(LANGUAGE_MODEL.replace("SETTINGS", "do_sample=False") + NEAR_TIE)
    run = cli_json("run", path, "--variant=inference mode", "--budget=0.01", "--threads=1")["run"]
    page.goto(f"/model?run={run}")
    for words in ("Tokens a second", "First token", "is spent outside the modules"):
        expect(page.get_by_text(words).first).to_be_visible()
    own, other = (page.get_by_test_id("stCode").get_by_text(text, exact=True) for text in ("1 1 1 1", "0"))
    expect(other).to_be_visible()
    assert own.bounding_box()["y"] == other.bounding_box()["y"]


def test_the_answer_fits_one_screen_and_a_layer_opens_where_it_can_be_raced(page, tmp_path):
    (path := tmp_path / "priced.py").write_text(PRICED)
    tried = [f"--variant={name}" for name in ("inference mode", "channels last", "int8")]
    run = cli_json("run", path, *tried, "--sweep=batch_size=2,4", "--budget=0.02", "--explain")["run"]
    for width in (1024, 1440):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(f"/model?run={run}")
        expect(page.get_by_role("heading", name="with the same results")).to_be_in_viewport(ratio=1)
        expect(page.get_by_test_id("stCode").first).to_contain_text("torch.channels_last")
        expect(page.get_by_text("no longer match the controls")).to_have_count(0)
        expect(page.get_by_test_id("stCode").first).to_be_in_viewport(ratio=1)
        if width == 1440:  # In a narrow window the bars are under the recipe.
            expect(page.locator(".race-chart")).to_be_in_viewport(ratio=1)
        views = {"Speed-up": "speed-up", "Latency": "median", "Ranking": "★", "Why": "shorter is", "Layers": "Conv2d"}
        for view, word in views.items():
            page.get_by_role("radio", name=view).click(delay=100)
            # The last view's chart stays until the draw ends, if this one has another place.
            expect(page.locator(".race-chart", has_text=word)).to_have_count(1)
            expect(page.locator(".race-chart")).to_have_count(1)
            until_idle(page)
            assert page.locator(".race-chart").evaluate(PROBLEMS) == []
    page.get_by_role("combobox", name="Layer").click(delay=100)
    page.get_by_role("option", name="head").click(delay=100)
    click(page, "Race this layer")
    page.wait_for_url("**op=matmul**")
    expect(button(page, "Run")).to_be_visible()


def test_why_fits_one_screen_explains_any_profiled_recipe_and_gives_a_trace(page, tmp_path):
    (path := tmp_path / "priced.py").write_text(PRICED)
    run = cli_json("run", path, "--variant=channels last", "--variant=int8", "--budget=0.02", "--explain")["run"]
    page.goto(f"/model?run={run}&view=Why")
    expect(page.get_by_text("a call against the model as written")).to_contain_text("channels last saves")
    for words in ("changed 1 of 1 convolution layer", "The largest cost left is"):
        expect(page.get_by_text(words)).to_be_in_viewport(ratio=1)
    expect(page.locator(".race-chart", has_text="shorter is")).to_be_in_viewport(ratio=1)
    until_idle(page)
    assert b"aten::conv2d" in downloaded(page, "Trace for Perfetto")
    choose(page, "Explain", re.compile(r"int8 \(approximate\)"))
    expect(page.get_by_text("changed 1 of 1 linear layer")).to_be_visible()
    page.reload()
    expect(page.get_by_text("changed 1 of 1 linear layer")).to_be_visible()
    click(page, "Race this layer")
    page.wait_for_url(re.compile("op=matmul|playground"))


def test_candidates_are_uploaded_or_typed_and_each_is_shown_beside_the_model(page, tmp_path):
    for name, text in {"quick": priced(5), "spare": ""}.items():
        (tmp_path / f"{name}.py").write_text(text)
    page.goto("/model")
    expect(button(page, "Write a candidate")).to_be_visible()
    opened = page.locator("input[type=file]").last.element_handle()
    type_code(page, "Model file", PRICED_PROBLEM)
    expect(field(page, "Exact rows")).to_be_visible()  # The page was drawn again while the files were being chosen.
    opened.set_input_files([tmp_path / f"{name}.py" for name in ("quick", "spare")])
    expect(field(page, "Name")).to_have_value("spare")
    click(page, "Remove all")
    click(page, "Bring back 2 candidates")
    expect(field(page, "Name")).to_have_value("spare")
    page.locator("[class*=candidates-remove] button").first.click(delay=100)
    expect(field(page, "Name")).to_have_value("quick")  # Its longer file moves the buttons down.
    click(page, "Write a candidate")
    expect(field(page, "Name")).to_have_value("candidate 2")
    type_code(page, "Its file", source("return x"))
    request = pressed_run(page)
    assert [(each.name, each.source) for each in request.candidates] == [
        ("quick", priced(5)),
        ("candidate 2", source("return x")),
    ]
    expect(page.get_by_role("heading", name="gave a wrong result")).to_contain_text("quick is fastest")
    until_idle(page)
    assert page.locator(".race-chart").evaluate(PROBLEMS) == []
    choose(page, "Source beside the model's", "candidate 2")
    expect(page.get_by_test_id("stCode").nth(1)).to_contain_text("return x")
    expect(page.get_by_test_id("stCode").first).to_contain_text("class Model(")


def test_examples_and_a_score_get_their_views_and_the_limits_reach_the_run(page, tmp_path):
    more = """
get_examples = lambda: [{"x": torch.randn(rows, 3, 8, 8)} for rows in range(1, 7)]
score = lambda model: 0.915 if type(model.head) is torch.nn.Linear else 0.912
"""
    (path := tmp_path / "scored.py").write_text(PRICED + more)
    run = cli_json("run", path, "--variant=channels last", "--variant=int8", "--max-score-drop=0.01", "--budget=0.02")
    page.goto(f"/model?run={run['run']}")
    expect(page.get_by_role("heading", name="with a score of 0.912 against 0.915")).to_be_visible()
    for view, words in {"Examples": "by the size of the example", "Score": "score against speed"}.items():
        page.get_by_role("radio", name=view).click(delay=100)
        expect(page.locator(".race-chart", has_text=words)).to_have_count(1)
        until_idle(page)
        assert page.locator(".race-chart").evaluate(PROBLEMS) == []
    type_into(page, "Most that the score may drop", "0.002")
    page.get_by_text("More options", exact=True).click(delay=100)
    type_into(page, "Memory limit", "a lot")
    expect(page.get_by_text("Write a size such as 200MiB").first).to_be_visible()
    type_into(page, "Memory limit", "1.5 GiB")
    request = pressed_run(page)
    assert (request.max_score_drop, request.max_memory) == (0.002, 3 * 2**29)
    click(page, "Stop")
