import pytest

from kevalcli.core.columns import COLUMNS
from kevalcli.core.notices import Code, Notice
from kevalcli.core.result import Result
from kevalcli.core.sources import Problem, Submission, digest
from kevalcli.core.status import Status


@pytest.mark.parametrize(
    "fields",
    [
        {"status": Status.OK, "correct": False},
        {"status": Status.INCORRECT, "correct": True, "reason": "differs"},
        {"status": Status.INCORRECT},
        {"status": Status.CHEATED, "reason": "skipped work", "speedup": 9.0},
    ],
)
def test_a_row_cannot_contradict_its_status(fields):
    with pytest.raises(ValueError, match=r"status|row"):
        Result(submission="a.py", **fields)


def test_a_row_says_whose_it_is_and_keeps_each_warning_once():
    problem = Problem(name="19_ReLU", source="", level=1, number=19)
    submission = Submission(
        name="a.py", source="", problem=problem, entrant="e", sample=2, notices=(Notice(Code.CLEANED, "fenced"),)
    )
    row = Result.of(submission, Status.OK, notices=[Notice(Code.NOISY, "noisy"), Notice(Code.CLEANED, "fenced")])
    assert (row.problem, row.level, row.problem_number, row.entrant, row.sample) == ("19_ReLU", 1, 19, "e", 2)
    assert (row.warnings, row.notices) == (("fenced", "noisy"), ("cleaned", "noisy"))


def test_the_columns_start_with_who_and_leave_out_the_details():
    assert COLUMNS[:7] == ("submission", "problem", "entrant", "level", "sample", "device", "status")
    assert not {"detail", "log", "samples_ms", "kernels"} & set(COLUMNS)


def test_a_digest_tells_apart_where_its_parts_end():
    assert digest("ab", "c") != digest("a", "bc")
