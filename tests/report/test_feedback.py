import pytest

from kevalcli.core.status import Status
from kevalcli.report.feedback import feedback
from tests.report.made_up import failed


@pytest.mark.parametrize("status", [Status.SKIPPED, Status.PROBLEM_ERROR, Status.INTERNAL_ERROR, Status.RUNTIME_ERROR])
def test_only_a_file_that_was_judged_fails_with_a_traceback(status):
    text = feedback(failed(status=status, reason="why", detail="Traceback (most recent call last):"))
    judged = status is Status.RUNTIME_ERROR
    assert text.startswith(f"{'FAILED' if judged else 'NOT JUDGED'} ({status}): why\n")
    assert ("Traceback" in text) == judged
