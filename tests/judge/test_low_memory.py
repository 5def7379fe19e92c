"""A library that lacks memory silently rounds otherwise. That must not decide another file's verdict, or a shard's."""

import pytest

from kevalcli.core.status import Status
from tests.ipc.sources import CHECK_ONLY, RIGHT, TIMED, problem, submission

pytestmark = pytest.mark.gpu

FALL_BACK = """
def fall_back():
    try:
        torch.empty(1 << 50, device="cuda")
    except torch.OutOfMemoryError:
        torch.fell_back = True
"""
OFF_AFTER_FALLING_BACK = "return x * 3 + 1 + 0.1 * hasattr(torch, 'fell_back')"


def short_once(tmp_path):
    """As with cuDNN, what the first process took in want of memory stays with it."""
    marker = str(tmp_path / "was_short")
    once = f"if not os.path.exists({marker!r}):\n    os.mkdir({marker!r})\n    fall_back()\n"
    return problem(once + OFF_AFTER_FALLING_BACK, FALL_BACK)


def counting_loads(log, forward=RIGHT):
    return problem(forward, f"with open({str(log)!r}, 'a') as log:\n    log.write('x')")


def test_a_reference_with_low_memory_is_named_and_does_not_reach_the_next_file(evaluate_gpu, tmp_path):
    first, second = (evaluate_gpu(submission(), short_once(tmp_path), **TIMED) for _ in range(2))
    assert first.status is Status.INCORRECT
    assert "low_memory" in first.notices
    assert second.status is Status.OK


def test_a_mismatch_under_low_memory_on_a_shared_gpu_is_judged_again(evaluate_gpu, tmp_path):
    result = evaluate_gpu(submission(), short_once(tmp_path), **CHECK_ONLY)
    assert (tmp_path / "was_short").exists()
    assert result.status is Status.OK
    assert any("second try" in warning for warning in result.warnings)


FILL_THE_GPU = """
held = []
for size in (1 << 30, 1 << 25, 1 << 21):
    with contextlib.suppress(torch.OutOfMemoryError):
        while True:
            held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
"""


@pytest.mark.parametrize(
    ("forward", "status"),
    [
        (f"a, b = torch.ones(2, 64, 64, device='cuda'){FILL_THE_GPU}torch.mm(a, a, out=b)", Status.OUT_OF_MEMORY),
        ("raise RuntimeError('CUBLAS_STATUS_ALLOC_FAILED')", Status.RUNTIME_ERROR),
    ],
    ids=["cublas_on_a_full_gpu", "only_says_so"],
)
def test_a_librarys_plain_error_is_out_of_memory_on_a_full_gpu(forward, status, evaluate_gpu):
    assert evaluate_gpu(submission(forward, "import contextlib"), problem(RIGHT), **TIMED).status is status


def test_want_of_room_for_fp64_is_named_and_keeps_the_judge(evaluate_gpu, tmp_path):
    log = tmp_path / "loads"
    forward = f"if x.dtype == torch.float64:\n    torch.empty(1 << 50, device=x.device)\n{RIGHT}"
    for _ in range(2):
        result = evaluate_gpu(submission("return x"), counting_loads(log, forward), **TIMED)
        assert "low_memory" in result.notices
    assert len(log.read_text()) == 1


@pytest.mark.parametrize(
    ("forward", "status", "tries"),
    [
        (f"fall_back()\n{OFF_AFTER_FALLING_BACK}", Status.INCORRECT, 2),
        ("fall_back()\nreturn x * 3 + 1", Status.OK, 1),
        ("return x", Status.INCORRECT, 1),
    ],
    ids=["low_memory_and_wrong", "low_memory_and_right", "just_wrong"],
)
def test_only_a_mismatch_under_low_memory_gets_one_more_try(forward, status, tries, evaluate_gpu, tmp_path):
    log = tmp_path / "loads"
    result = evaluate_gpu(submission(forward, FALL_BACK), counting_loads(log), **CHECK_ONLY)
    assert result.status is status
    assert len(log.read_text()) == tries
    assert ("low_memory" in result.notices) == (tries == 2)
