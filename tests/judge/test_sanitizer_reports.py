import pytest

from kevalcli.build.outcome import BuildOutcome
from kevalcli.build.request import BuildRequest
from kevalcli.core.sources import Submission
from kevalcli.ipc.builds import Build
from kevalcli.judge.checks.sanitizer_reports import PREFIX, parse

KERNEL = "__global__ void shift(float* x) {\n    tile[i] = __ldg(x + i + 1);\n    x[i] = tile[i ^ 1];\n}\n"
SUBMISSION = Submission(name="s.py", source=f'import torch\nSOURCE = """\n{KERNEL}"""\n', problem=None)
BUILD = Build(BuildRequest(files={"cuda.cu": KERNEL}, units=("cuda.cu",)), BuildOutcome("key", "built"))


@pytest.mark.parametrize(
    ("lines", "findings"),
    [
        (
            [
                "Error: Race reported between Write access at shift(float *)+0x90 in /build/cuda.cu:2",
                "    and Read access at shift(float *)+0x100 in /build/cuda.cu:3 [8 hazards]",
            ],
            ["Error: Race reported between Write access at shift in s.py:4 and Read access at shift in s.py:5"],
        ),
        (
            [
                "Invalid __global__ read of size 4 bytes",
                "    at __ldg(const float *)+0xb0 in /cuda/intrinsics.hpp:134",
                "    by thread (0,0,0) in block (0,0,0)",
                "        Device Frame: shift(float *)+0x30 in cuda.cu:2",
            ],
            ["Invalid __global__ read of size 4 bytes at shift in s.py:4"],
        ),
        (
            ["Warp illegal address", "    at shift(float *)+0x30 in cuda.cu:3"] * 2,
            ["Warp illegal address at shift in s.py:5"],
        ),
        (["Error: Race reported between Write access at void at::native::shift_kernel<4>(T1)+0x90"], []),
        (["Error: process didn't terminate successfully", "    The application may have hit an error"], []),
    ],
    ids=["race", "inside_an_intrinsic", "twice", "torchs_own", "no_finding"],
)
def test_a_report_becomes_one_line_that_points_into_the_submission(lines, findings):
    printed = [f"{PREFIX} {line}" for line in ("COMPUTE-SANITIZER", *lines, "", "ERROR SUMMARY: 1 error")]
    assert parse(printed, SUBMISSION, [BUILD]) == [(text, True) for text in findings]


def test_a_warning_is_no_error():
    (finding,) = parse([f"{PREFIX} Warning: Race reported between Write access at shift+0x90"], SUBMISSION, [BUILD])
    assert not finding.is_error
