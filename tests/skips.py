"""`--no-optional-skips`, with which CI fails if a test of Ray, a server or the browser did not run."""

import pytest

_OPTIONAL = ("tests/engine/test_ray", "tests/serve/", "tests/report/test_browser", "tests/report/test_firefox")


def pytest_addoption(parser):
    parser.addoption("--no-optional-skips", action="store_true", help="fail if Ray, a server or the browser is skipped")


def pytest_sessionfinish(session):
    config = session.config
    if not config.getoption("no_optional_skips") or hasattr(config, "workerinput"):
        return
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    for report in reporter.stats.get("skipped", ()):
        reason = report.longrepr[2]
        if report.nodeid.startswith(_OPTIONAL) and "CUDA" not in reason:  # CI has no GPU
            reporter.write_line(f"\n{report.nodeid} has to run. {reason}", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
