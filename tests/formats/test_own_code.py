"""What is kept, shown and blamed is the author's code, and never keval's adapter."""

import base64
import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from kevalcli.cli import report, show
from kevalcli.core.sections import FailingCall
from kevalcli.core.settings import Settings
from kevalcli.core.sources import ADAPTER_MARK
from kevalcli.core.status import Status
from kevalcli.engine.prebuild import triage
from kevalcli.intake import load_problem, load_submission
from kevalcli.serve.problems import Problems
from kevalcli.store import load_run, merging
from tests.engine.kernels import PROBLEM
from tests.formats.test_definitions import WRITES, flashinfer, solution
from tests.formats.test_gpu_mode import tasks
from tests.formats.test_robust_kbench import task
from tests.report.made_up import invoke
from tests.store.rows import row, writer

__all__ = ["flashinfer", "task", "tasks"]

CALLS = "import h\ndef run(x, gain, y):\n    h.f(x)\n"


def stored(item, **fields):
    """Through a merge, which has to carry the files along."""
    with writer(Path("part"), [item]) as run:
        run.append(item, replace(row(item, Status.INCORRECT), **fields))
    merging.merge([load_run("part", details=False)], Path("run"))
    run = load_run("run")
    return run.own_files(run.results[0])


def page_details(*flags):
    invoke(report.command, "run", "-o", "page.html", *flags)
    packed = re.search(r'id="block-0"[^>]*>([^<]+)', Path("page.html").read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))[0]


def test_a_server_has_a_row_for_each_solution(flashinfer):
    problems = Problems(Settings(problem=str(flashinfer)))
    texts = [json.dumps(solution({"main.py": f"run = {n}"})) for n in (1, 2, 1)]
    first, second, again = (problems.submission("scale", text, "a").name for text in texts)
    assert first == again != second


def test_a_solutions_files_are_kept_and_shown(checkout, flashinfer):
    item = load_submission(checkout.write("a.json", solution(WRITES)), load_problem(flashinfer))
    assert stored(item, failing_call=FailingCall(seed=1, weights_seed=1)) == WRITES
    shown = invoke(show.command, "run", "a.json", "--source").output
    assert re.search(r"Source of ops.py\n +1 +from torch import mul", shown)
    assert "kevalcli" not in shown and "repro" not in shown
    assert dict(page_details()["sources"]) == WRITES
    assert "sources" not in page_details("--no-sources")


def test_a_tasks_files_are_not_the_authors(checkout, task):
    code = 'm.def("forward", &forward);\n'
    item = load_submission(checkout.write("k.cu", code), load_problem(task / "func_forward.py"))
    assert stored(item) == {"kernel.cu": code}


def test_an_adapter_is_cut_from_a_python_file(checkout, tasks):
    code = "from task import *\ncustom_kernel = abs\n"
    item = load_submission(checkout.write("k.py", code), load_problem(tasks[0]))
    assert item.files and stored(item) == {"k.py": code}


@pytest.mark.parametrize("package", ["project", "project/src", "project/src/lib"])
def test_siblings_are_kept_and_packages_are_not(checkout, package):
    files = {"a.py": f"import _h, lib{ADAPTER_MARK}ModelNew = 'hides nothing'\n", "_h.py": "n = 1\n"}
    for name, text in files.items():
        checkout.write(f"subs/{name}", text)
    checkout.write("project/src/lib/__init__.py", "private = 1")
    item = load_submission(Path("subs/a.py"), load_problem(checkout.write("p.py", PROBLEM)), [package])
    assert "lib/__init__.py" in item.files and stored(item) == files


@pytest.mark.parametrize(
    ("sources", "kind", "reason"),
    [
        (
            {"main.py": CALLS, "h.py": "def f(x):\n    assert x.dim() == 3\n"},
            "exception",
            "AssertionError (h.py, line 2: assert x.dim() == 3)",
        ),
        (
            {"main.py": CALLS, "h.py": "def f(x)\n"},
            "syntax_error",
            "SyntaxError at line 1 of h.py: expected ':' (def f(x))",
        ),
        ({"main.py": "eval('1 +')"}, "exception", "(main.py, line 1: eval('1 +'))"),
        ({"main.py": "go = 1"}, "invalid_file", "'main.py' defines no function named 'run'"),
        (WRITES | {"unused.py": "def"}, "", ""),
    ],
)
def test_a_reason_names_the_solutions_own_line(checkout, flashinfer, evaluate, sources, kind, reason):
    result = evaluate(checkout.write("a.json", solution(sources)), flashinfer, no_timing=True)
    assert result.failure_kind == kind and result.reason.endswith(reason)
    assert result.atol is None, "the benchmark's own rule decides"
    assert (result.status == "compile_error") == (kind == "syntax_error") and "submission.py" not in result.detail


def test_a_syntax_error_at_a_files_end_is_not_found_in_the_adapter(flashinfer):
    result = triage(load_submission("import torch\ndef run(x, gain):\n", load_problem(flashinfer)))
    assert result.failure_kind == "syntax_error" and result.reason.startswith("IndentationError at line 2:")


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("from torch import (\n    mul as run,\n)", "ok"),
        ("if True:\n    def run(x, gain):\n        return x * gain", "ok"),
        ('"""\ndef run(x, gain): ...\n"""', "invalid"),
    ],
)
def test_a_plain_solution_has_the_names_that_python_binds(flashinfer, evaluate, source, status):
    assert evaluate(source, flashinfer, no_timing=True).status == status
