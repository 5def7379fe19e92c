"""The examples get the verdicts that their names promise."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
WRONG = {
    "wrong_fragile": ("fragile", False),
    "wrong_tail": ("incorrect", None),
    "wrong_transposed": ("incorrect", None),
    "wrong_typo": ("compile_error", None),
}


def examples(*stems):
    paths = sorted(path for stem in stems for path in ROOT.glob(f"submissions/*/{stem}.py"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}")


def evaluated(evaluate, path, **settings):
    problem = ROOT / "reference_problems" / f"{path.parent.name}.py"
    return evaluate(path, problem, no_timing=True, trials=1, **settings)


def verdict(evaluate, path):
    result = evaluated(evaluate, path)
    return result.status, result.robust


@examples("torch", "cpp", *WRONG)
def test_on_the_cpu(evaluate, path):
    robust = None if path.parent.name == "histogram" else True  # no probe changes integers
    assert verdict(evaluate, path) == WRONG.get(path.stem, ("ok", robust))


@pytest.mark.gpu
@examples("cuda", "triton")
def test_on_a_gpu(evaluate_gpu, path):
    assert verdict(evaluate_gpu, path) == ("ok", True)


@pytest.mark.gpu
def test_the_wrong_mask_fails_only_where_a_row_is_no_power_of_two(evaluate_gpu):
    result = evaluated(evaluate_gpu, ROOT / "submissions/rms_norm_training/wrong_mask.py")
    assert result.status == "incorrect"
    assert all(w.correct for w in result.workloads if "cols=100" not in w.workload)


@pytest.mark.gpu
def test_the_wrong_gradient_shows_in_the_backward_pass(evaluate_gpu):
    result = evaluated(evaluate_gpu, ROOT / "submissions/rms_norm_training/wrong_gradient.py", backward=True)
    assert result.failure_kind == "wrong_gradient"
