import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import pytest

import kevalcli
from kevalcli import Evaluator, Status, UsageError
from tests.engine.kernels import CRASHES, DOUBLE, PROBLEM, QUICK, RIGHT, WRONG, model

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def evaluator():
    with Evaluator(device="cpu", per_problem={"lenient": {"atol": 1}}, **QUICK) as evaluator:
        yield evaluator


def test_importing_the_package_loads_nothing_heavy():
    code = (
        "import kevalcli, sys; a = set(sys.modules); kevalcli.Evaluator; print('msgspec' in a, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False False\n"
    assert all(getattr(kevalcli, name) for name in kevalcli.__all__)
    assert not hasattr(kevalcli, "Engine")


def test_threads_share_an_evaluator_and_a_crash_costs_one_call(evaluator):
    expected = {CRASHES: "crashed", RIGHT: "ok", WRONG: "incorrect", "def (": "compile_error", "": "invalid"}
    with ThreadPoolExecutor(len(expected)) as threads:
        results = threads.map(evaluator.evaluate, expected, repeat(PROBLEM))
    assert [result.status for result in results] == list(expected.values())


def test_a_calls_settings_win_and_do_not_last(evaluator, tmp_path):
    (lenient := tmp_path / "lenient.py").write_text(PROBLEM)
    (wrong := tmp_path / "wrong.py").write_text(WRONG)
    assert evaluator.evaluate(wrong, lenient, atol=0.01).status is Status.INCORRECT
    result = evaluator.evaluate(wrong, lenient)
    assert (result.status, result.trials, result.submission, result.problem) == (Status.OK, 2, "wrong.py", "lenient")


def test_a_batch_yields_each_result_with_its_position_as_it_finishes(evaluator):
    pairs = [(RIGHT, PROBLEM), (WRONG, PROBLEM), ("x = 1", PROBLEM)]
    finished = [(position, result.status) for position, result in evaluator.evaluate_many(pairs)]
    assert finished == [(2, Status.INVALID), (0, Status.OK), (1, Status.INCORRECT)]
    assert list(evaluator.evaluate_many([])) == []


def test_a_reference_that_hangs_is_not_waited_for_by_each_file_and_is_tried_again_later(evaluator, tmp_path):
    (stalled := tmp_path / "stalled").touch()
    waits = tmp_path / "waits"
    problem = f"""{PROBLEM}
import os, time
if os.path.exists({str(stalled)!r}):
    print(file=open({str(waits)!r}, "a"), flush=True)
    time.sleep(3600)
"""
    rows = [row for _, row in evaluator.evaluate_many([(RIGHT, problem)] * 100, timeout=3)]
    assert {row.status for row in rows} == {Status.PROBLEM_ERROR} and len(waits.read_text()) == 2
    stalled.unlink()
    assert evaluator.evaluate(RIGHT, problem, timeout=3).status is Status.OK


def test_an_edit_to_a_package_or_to_a_problems_module_is_seen(tmp_path):
    (tmp_path / "mylib").mkdir()
    (library := tmp_path / "mylib/__init__.py").write_text("def double(x): return x + x")
    (factor := tmp_path / "factor.py").write_text("FACTOR = 2")
    imports = f"import sys\nsys.path.append({str(tmp_path)!r})\nfrom factor import FACTOR\n"
    (problem := tmp_path / "p.py").write_text(imports + DOUBLE.replace("* 2", "* FACTOR"))
    with Evaluator(device="cpu", packages=[library.parent], **QUICK) as evaluator:
        statuses = []
        for path, text in ((factor, "FACTOR = 2"), (factor, "FACTOR = 30"), (library, "double = lambda x: x * 30")):
            path.write_text(text)
            statuses.append(evaluator.evaluate("from mylib import double as kernel", problem).status)
    assert statuses == ["ok", "incorrect", "ok"]


def test_a_batch_may_be_endless(evaluator):
    batch = evaluator.evaluate_many(repeat((RIGHT, PROBLEM)))
    assert next(batch)[1].correct
    batch.close()
    assert evaluator.submit(model("return x"), PROBLEM).result().status is Status.INCORRECT


@pytest.mark.parametrize(
    ("submission", "problem", "settings", "message"),
    [
        ("kernel.py", "problem.py", {}, r"Pass Path\("),
        (Path("absent.py"), PROBLEM, {}, "does not exist"),
        (None, PROBLEM, {}, "a Path or source text, not NoneType"),
        (RIGHT, "x = 1", {}, "is not a problem"),
        (RIGHT, PROBLEM, {"trails": 3}, "Did you mean 'trials'"),
        (RIGHT, PROBLEM, {"trials": 0}, "trials cannot be 0"),
        (RIGHT, PROBLEM, {"device": "cpu"}, r"Pass it to Evaluator\(\)"),
        (RIGHT, PROBLEM, {"out": "results"}, "no meaning in the Python API"),
    ],
)
def test_wrong_arguments_name_their_cause(evaluator, submission, problem, settings, message):
    with pytest.raises(UsageError, match=message):
        evaluator.submit(submission, problem, **settings)


def test_a_completion_that_ends_like_a_files_name_is_a_result(evaluator):
    result = evaluator.evaluate("I have saved the kernel in model_new.py", PROBLEM)
    assert result.status is Status.INVALID and "a Path" in result.reason


def test_an_empty_ray_address_is_refused():
    with pytest.raises(UsageError, match="needs an address"):
        Evaluator(ray="")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_another_process_can_neither_use_nor_close_an_evaluator(evaluator):
    with pytest.raises(TypeError, match="Make one in each process"):
        pickle.dumps(evaluator)
    if (child := os.fork()) == 0:
        try:
            evaluator.close()
            evaluator.submit(RIGHT, PROBLEM)
        except kevalcli.KevalError as error:
            os._exit("after the fork" not in str(error))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert evaluator.evaluate(RIGHT, PROBLEM).correct


def test_the_manuals_examples_run_as_a_script_with_no_main_guard(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)
    completions = [f"Here it is:\n```python\n{RIGHT}```", WRONG, "no code", f"import tilelang\n{WRONG}"]
    rewarded = f"print('rewards', *rewards({completions!r}, {PROBLEM!r}))"
    (script := tmp_path / "examples.py").write_text("\n".join([*examples, rewarded]))
    assert subprocess.check_output([sys.executable, script], cwd=ROOT, text=True) == "rewards 1.0 0.0 0.0 0.0\n"


@pytest.mark.gpu
def test_it_works_from_a_process_that_has_used_cuda():
    code = "import sys, torch, kevalcli; torch.ones(1).cuda(); r = kevalcli.evaluate(*sys.argv[1:]); print(r.launches)"
    assert int(subprocess.check_output([sys.executable, "-c", code, RIGHT, PROBLEM])) == 2
