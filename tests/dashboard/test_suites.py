"""The Suites page: from two folders to fast_p, and two suites in one chart."""

from playwright.sync_api import expect

from benchmarks.browser import click, until_idle
from tests.dashboard.driving import choose, downloaded, type_into
from tests.dashboard.test_every_chart import PROBLEMS
from tests.test_suites import PROBLEM, rewrite, stored_suite, written


def test_a_suite_is_judged_from_the_page_and_a_row_opens_its_run(page, tmp_path):
    files = {
        "problems/<b>a.py": PROBLEM,
        "rewrites/<b>a/good.py": rewrite(),
        "rewrites/<b>a/bad.py": rewrite(1, "x.abs()"),
    }
    problems, _, rewrites = written(tmp_path, files)
    page.goto("/suites")
    type_into(page, "Folder of problems", str(problems))
    click(page, "Judge")
    expect(page.get_by_text("A folder's path is empty")).to_be_visible()
    type_into(page, "Folder of candidates", str(rewrites))
    click(page, "Judge")
    expect(page.get_by_role("heading", name="1 has a right candidate. In 1, it is surely")).to_be_visible()
    until_idle(page)
    expect(page.locator(".race-chart", has_text="wrong values")).to_be_in_viewport(ratio=1)
    assert b"<b>a," in downloaded(page, "CSV")
    page.get_by_role("link", name="<b>a").click(delay=100)
    expect(page.get_by_role("heading", name="faster than the model")).to_contain_text("good")


def test_two_suites_overlay(page, tmp_path):
    one = stored_suite(tmp_path, "one", [3, 0.5, 0, 2])
    stored_suite(tmp_path, "other", [1.2, 0, 1.1, None])
    page.goto(f"/suites?suite={one.id}")
    choose(page, "Compare with another suite", "Against other")
    expect(page.get_by_role("heading", name="on the 3 problems that both judged")).to_be_visible()
    curves = page.locator(".race-chart", has_text="fast_p over 3")
    expect(curves.locator(".scatterlayer .trace")).to_have_count(2)
    assert curves.evaluate(PROBLEMS) == []
