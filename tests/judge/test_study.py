"""What is known of a problem does not depend on what befell an earlier study of it."""

import pytest

from tests.judge.sources import problem, submission

COUNTS = "self.calls += 1; x * self.calls"
STATE = "self.register_buffer('calls', torch.zeros(()))"


@pytest.mark.parametrize("failing_call", [2, 3, 4])
def test_a_study_that_failed_leaves_nothing_to_the_next(evaluate, tmp_path, failing_call):
    once = (
        "import itertools, os\n"
        "numbers = itertools.count(1)\n"
        "def fail_once():\n"
        f"    if next(numbers) == {failing_call} and not os.path.exists(marker := {str(tmp_path / 'failed')!r}):\n"
        "        os.mkdir(marker)\n"
        "        raise OSError('a passing error')\n"
    )
    reference = problem(f"fail_once(); {COUNTS}", init=STATE) + once
    first, second = (evaluate(submission(COUNTS, STATE), reference, no_timing=True) for _ in range(2))
    assert (first.status, second.status) == ("problem_error", "ok")
    assert [text for text in second.warnings if "weak problem" in text] == [
        "weak problem: the reference keeps state between calls, which a submission has to follow"
    ]


def test_a_reference_that_seeds_itself_is_studied_again_from_its_first_state(evaluate):
    reference = problem(COUNTS, "torch.rand(32, 64, generator=torch.Generator().manual_seed(7))", STATE)
    result = evaluate(submission(COUNTS, STATE), reference, no_timing=True)
    assert result.status == "ok" and any("keeps state" in text for text in result.warnings)
