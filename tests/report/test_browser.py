"""The HTML report in a real browser."""

import os
import shutil

import pytest

from kevalcli.cli.report import command
from kevalcli.core.notices import Code
from kevalcli.core.sections import KernelStat
from kevalcli.core.status import Status
from tests.report.made_up import HOSTILE, failed, invoke, kernelbench, passed, write_run


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("needs chromium on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_report(browser, tmp_path, monkeypatch):
    """Opens a report of these rows, and fails the test if the page errs or asks for anything but itself."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # Ten thousand rows need not survive a power cut.
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    report = tmp_path / "report.html"
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.on("request", lambda request: request.url == report.as_uri() or trouble.append(request.url))

    def open_(results, *flags, **options):
        invoke(command, write_run(tmp_path / "run", results, **options), "--output", report, *flags)
        page.goto(report.as_uri())
        return page

    yield open_
    page.close()
    assert trouble == []


def column(page, holder, title):
    titles = page.locator(f"#{holder} th").all_inner_texts()
    return page.locator(f"#{holder} td:nth-child({titles.index(title) + 1})").all_inner_texts()


def open_row(page, selector):
    page.locator(selector).first.click()
    page.wait_for_selector("dialog[open] dl")
    return page.inner_text("dialog")


ENERGY = {"energy_mj": 5.0, "ref_energy_mj": 9.0}
FIELD = [
    passed("relu/ada.py", time=0.5, robust=False, failed_probes=("signed",), **ENERGY),
    passed("add/ada.py", time=0.25, robust=False, failed_probes=("signed",), **ENERGY),
    passed(
        "relu/bob.py",
        robust=True,
        samples_ms=(0.9, 1.0, 1.1),
        ref_samples_ms=(2.0, 2.1),
        kernels=(KernelStat("relu_kernel<float>", 1, 0.9, True),),
        log="compiler chatter",
        **ENERGY,
    ),
    failed("add/bob.py", Status.COMPILE_ERROR, "no such name", detail="bob.py:7: error: 'z' is undefined"),
    failed("add/cy.py", Status.SKIPPED, "needs a GPU"),
]


def test_the_ranking_and_charts_follow_the_robust_switch(open_report):
    page = open_report(FIELD)
    assert column(page, "ranking", "Entrant") == ["ada", "bob", "cy"]
    assert column(page, "ranking", "Not judged") == ["0", "0", "1"]
    assert "1 skipped" in page.inner_text("#notes")
    marks = ("#curves .curve", "#speedups circle", "#energy circle", "#verdicts .bar i")
    assert [page.locator(mark).count() for mark in marks] == [2, 3, 3, 4]
    page.check("#robust")
    page.select_option("#energy-scale", "relative")
    assert column(page, "ranking", "Entrant") == ["bob", "ada", "cy"]
    assert column(page, "ranking", "#") == ["1", "2", "2"]
    assert [page.locator(mark).count() for mark in marks] == [1, 1, 1, 4]


def test_a_copy_of_the_reference_is_flagged_even_without_sources(open_report):
    page = open_report(
        [passed("relu/ada.py", warnings=("a copy",), notices=(Code.IS_REFERENCE,)), passed("relu/bob.py")],
        "--no-sources",
    )
    assert sorted(column(page, "rows", "Note")) == ["", "it is just the reference"]
    assert "just the reference (1)" in page.inner_text("#notes")


def test_the_ranking_shows_the_highest_pass_at_k_that_all_entrants_have(open_report):
    samples = {"ada": 6, "bob": 5}
    page = open_report([passed(**kernelbench(1, n, entrant=name)) for name in samples for n in range(samples[name])])
    assert all(cell.startswith("100") for cell in column(page, "ranking", "pass@5"))


def test_rows_sort_and_filter(open_report):
    page = open_report(FIELD)
    page.click("#rows th button:text('Time')")
    assert column(page, "rows", "Time") == ["250 µs", "500 µs", "1.00 ms", "", ""]
    page.keyboard.press("Enter")
    assert column(page, "rows", "Time") == ["1.00 ms", "500 µs", "250 µs", "", ""]
    page.fill("#search", "ADD such")
    assert column(page, "rows", "File") == ["bob.py"]
    page.click("#verdicts i[title='2 fragile']")
    assert column(page, "rows", "Problem") == ["relu", "add"]
    page.select_option("#status", "skipped")
    assert page.inner_text("#rows") == "No row matches."


def test_a_row_opens_to_its_source_errors_kernels_and_samples(open_report):
    page = open_report(FIELD, source="class ModelNew: 'mine'\n")
    text = open_row(page, "#rows tr:has-text('relu'):has-text('bob')")
    assert all(part in text for part in ("class ModelNew: 'mine'", "relu_kernel<float>", "compiler chatter"))
    assert page.locator("dialog circle").count() == 5
    page.keyboard.press("Escape")
    assert "bob.py:7: error: 'z' is undefined" in open_row(page, "#rows tr:has-text('compile_error')")
    page.click("dialog button")
    assert "add/ada.py" in open_row(page, "#speedups circle")


def test_text_from_a_submission_stays_text(open_report):
    markup = "<img src=x onerror=window.hacked=1><!--<script>"
    results = [
        failed(f"{markup}/{markup}.py", reason=HOSTILE, detail=HOSTILE, log=HOSTILE, warnings=(HOSTILE,)),
        passed(f"{markup}/__proto__.py", kernels=(KernelStat(HOSTILE, 1, 1.0),)),
    ]
    page = open_report(results, "--title", HOSTILE, source=HOSTILE, device=HOSTILE)
    assert column(page, "ranking", "Entrant") == ["__proto__", markup]
    assert open_row(page, "#rows tr:has-text('incorrect')").count("</script><img src=x") == 6
    assert page.locator("img").count() == 0 and page.evaluate("window.hacked") is None


def test_it_follows_the_systems_theme_and_the_button_and_fits_a_phone(open_report):
    page = open_report(FIELD)
    brightness = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    assert page.evaluate(brightness) > 200
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(brightness) < 50
    page.click("#theme")
    assert page.evaluate(brightness) > 200
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("row", [passed(time=None), failed("stray.py", Status.INVALID, "no problem")])
def test_a_run_with_nothing_to_plot_says_so(open_report, row):
    page = open_report([row])
    assert (page.inner_text("#curves"), page.inner_text("#energy")) == (
        "No pass was timed.",
        "Energy was not measured.",
    )
    assert [text.isdigit() for text in page.locator(".tile b").all_inner_texts()[3:5]] == [False, False]
    assert row.submission in open_row(page, "#rows tbody tr")


def test_ten_thousand_rows(open_report):
    results = [
        passed(**kernelbench(number, sample, level=level, entrant=f"e{e}"), time=number + e + sample / level, **ENERGY)
        for level in (1, 2)
        for number in range(1, 101)
        for e in range(10)
        for sample in range(5)
    ]
    page = open_report(results)
    assert page.inner_text("#shown").endswith("50 of 10,000")
    page.click("#rows th button:text('Time')")
    page.click("#next")
    assert page.inner_text("#shown").endswith("100 of 10,000")
    page.select_option("#level", label="Level 2")
    page.fill("#search", "e9 problem_100_sample_4")
    assert column(page, "rows", "Time") == ["111 ms"]
    assert "e9, sample 4" in open_row(page, "#rows tbody tr")
