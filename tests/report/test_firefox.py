"""The page's flows in a second engine. Playwright cannot drive a system's own Firefox, so Selenium does."""

import shutil

import pytest

from kevalcli.cli.report import command
from kevalcli.core.status import Status
from tests.report.made_up import failed, invoke, passed, write_run
from tests.report.scored import workloads

webdriver = pytest.importorskip("selenium.webdriver")
from selenium.webdriver.support.ui import Select, WebDriverWait  # noqa: E402

LONG = "a_very_long_name_" * 6
ROWS = [
    passed("relu/ada.py", workloads=workloads({"n=7": 1.0, "n=9": 4.0})),
    passed("relu/bob.py", ref=3.0, workloads=workloads({"n=7": 3.0, "n=9": 3.0})),
    failed("add/bob.py", Status.COMPILE_ERROR, "no such name", detail="'z' is undefined"),
    *(failed(f"add/{LONG}{number}.py", entrant="cy") for number in range(2)),
]


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("needs firefox and geckodriver on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(1280, 900)
        browser.implicitly_wait(60)
        yield browser


@pytest.fixture
def report(tmp_path):
    invoke(command, write_run(tmp_path / "run", ROWS), "--output", tmp_path / "report.html")
    return tmp_path / "report.html"


def find(browser, selector):
    return browser.find_element("css selector", selector)


def wait_for_view(browser, *expected):
    """The filters, the numbers of rows and of dots by workload, and whether a row is open."""
    view = """return [
        ...["entrant", "status", "search"].map((id) => document.getElementById(id).value),
        ...["#rows tbody tr", "#workloads circle", "dialog[open]"].map((s) => document.querySelectorAll(s).length)]"""
    WebDriverWait(browser, 60, 0.05).until(lambda _: tuple(browser.execute_script(view)) == expected, str(expected))


def test_the_view_is_chosen_by_keyboard_and_kept_by_reload_back_and_forward(browser, report):
    browser.get(report.as_uri())
    wait_for_view(browser, "", "", "", 5, 4, 0)
    find(browser, "#ranking tbody tr").send_keys(webdriver.Keys.ENTER)
    assert "bob" in browser.switch_to.active_element.text.split()[:2]
    Select(find(browser, "#status")).select_by_visible_text("All failures")
    find(browser, "#search").send_keys("such")
    find(browser, "#rows td").click()
    browser.refresh()
    wait_for_view(browser, "bob", "failures", "such", 1, 2, 1)
    assert "'z' is undefined" in find(browser, "dialog article").text
    browser.back()
    browser.back()
    wait_for_view(browser, "bob", "failures", "", 1, 2, 0)
    browser.forward()
    browser.get("about:blank")
    browser.back()
    wait_for_view(browser, "bob", "failures", "such", 1, 2, 0)
    find(browser, "#clear").click()
    wait_for_view(browser, "", "", "", 5, 4, 0)


def test_it_fits_a_phone(browser, report):
    frame = report.with_name("phone.html")  # A window cannot be made this narrow.
    frame.write_text('<iframe src="report.html" width="390" height="800"></iframe>')
    browser.get(frame.as_uri())
    browser.switch_to.frame(0)
    assert find(browser, "#curves svg") and LONG in find(browser, "#notes").text
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390
