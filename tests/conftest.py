import functools
import os
import tempfile
from pathlib import Path
from textwrap import dedent

import pytest

pytest_plugins = ["tests.skips"]

SLOW = (
    *("build/", "cli/test_build", "cli/test_commands", "cli/test_eval_faults", "cli/test_new", "cli/test_repro"),
    *("compat/test_kernelbench", "docs/test_code", "docs/test_shell", "engine/", "formats/", "ipc/test_wrapped"),
    *("report/test_browser", "report/test_firefox", "serve/", "store/test_processes", "store/test_with_a_judge"),
    *("ipc/test_confined", "judge/test_floor", "judge/test_hazards", "judge/test_measuring"),
    *("judge/test_gaming", "judge/test_overrun", "judge/test_passes", "judge/test_runners"),
    *("test_api", "test_examples", "test_packaging"),
)
"""What `make test` leaves out: tests that compile, measure or wait at length, or start keval, Ray, a server or
a browser."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(SLOW):
            item.add_marker(pytest.mark.slow)


@functools.cache
def has_gpu():
    import pynvml

    try:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetCount() > 0
    except pynvml.NVMLError:
        return False


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a CUDA device")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests on a GPU need the card to themselves."""
    return 0 if has_gpu() else 2


def pytest_configure(config):
    """Workers inherit the variable, so the thin route is prepared once for all of them."""
    if "KEVAL_TEST_CACHE" not in os.environ:
        fresh = tempfile.TemporaryDirectory(prefix="keval-test-cache-")
        config.add_cleanup(fresh.cleanup)
        os.environ["KEVAL_TEST_CACHE"] = fresh.name


@pytest.fixture(scope="session", autouse=True)
def cache_dir():
    with pytest.MonkeyPatch.context() as patch:
        folder = Path(os.environ["KEVAL_TEST_CACHE"])
        patch.setenv("KEVAL_CACHE_DIR", str(folder))
        yield folder


def _evaluator(device):
    from kevalcli.core.settings import Settings
    from kevalcli.engine.engine import Engine
    from kevalcli.intake import load_problem, load_submission

    with Engine(Settings(device=device)) as engine:

        def evaluate(submission, problem, packages=(), **settings):
            """Each is a Path or source text, which may be indented."""
            submission, problem = (dedent(s) if isinstance(s, str) else s for s in (submission, problem))
            loaded = load_submission(submission, load_problem(problem), packages)
            return engine.submit(loaded, Settings.parse({"time_budget": 0.1} | settings)).result()

        yield evaluate


@pytest.fixture(scope="session")
def evaluate(cache_dir):
    yield from _evaluator("cpu")


@pytest.fixture(scope="module")
def evaluate_gpu(cache_dir):
    """Its judge must not outlive the module: other tests need the card to themselves."""
    yield from _evaluator("cuda:0")


@pytest.fixture(params=["evaluate", pytest.param("evaluate_gpu", marks=pytest.mark.gpu)], ids=["cpu", "gpu"])
def evaluate_anywhere(request):
    return request.getfixturevalue(request.param)
