import pytest

from kevalcli.core.notices import Code, Notice
from kevalcli.core.result import Result
from kevalcli.core.reward import reward
from kevalcli.core.sources import Submission
from kevalcli.core.status import Status

FILE = Submission(name="a.py", source="", problem=None)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, 1),
        ({"speedup_low": 0.5, "own_kernel_share": 1.0}, 1.5),
        ({"speedup_low": 2.0, "own_kernel_share": 1.0}, 3),
        ({"speedup_low": 90.0}, 5),
        ({"speedup_low": 1.0, "own_kernel_share": 0.01}, 1.01),
        ({"speedup_low": 3.0, "own_kernel_share": 0.001}, 1.041),
        ({"speedup_low": 3.0, "own_kernel_share": 0.1}, 3.1),
        ({"speedup_low": 8.0, "reduced_speedup": 0.9}, 1.9),
        ({"speedup_low": 2.0, "notices": [Notice(Code.NO_OWN_KERNELS, "")]}, 1),
        ({"speedup_low": 2.0, "notices": [Notice(Code.OWN_KERNELS_UNKNOWN, "")]}, 1),
        ({"speedup_low": 1.1, "notices": [Notice(Code.IS_REFERENCE, "")]}, 1),
    ],
)
def test_only_a_files_own_speed_is_paid(values, expected):
    assert reward(Result.of(FILE, Status.OK, **values)) == pytest.approx(expected)


def test_a_failure_is_0_unless_it_is_not_the_files():
    rewards = {status: reward(Result.of(FILE, status, "why")) for status in Status if status is not Status.OK}
    assert {status for status, value in rewards.items() if value != 0} == {"skipped", "problem_error", "internal_error"}
    assert set(rewards.values()) == {0, None}
