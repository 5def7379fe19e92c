"""What a row says beside its verdict. A program reads a notice's code, and a person reads its text."""

from enum import StrEnum
from typing import NamedTuple


class Code(StrEnum):
    # The file, and how it was read.
    CLEANED = "cleaned"
    PAIRING = "pairing"
    FILE_LEFT_OUT = "file_left_out"
    IS_REFERENCE = "is_reference"
    BORROWS = "borrows"
    CAUGHT_BUILD = "caught_build"

    # The problem.
    WEAK_PROBLEM = "weak_problem"
    SECRET_WORKLOADS = "secret_workloads"

    # What the checks saw.
    WRITES_INPUT = "writes_input"
    UNSTEADY_OUTPUT = "unsteady_output"
    REDUCED_PRECISION = "reduced_precision"
    PROBLEMS_RULE = "problems_rule"
    SANITIZER = "sanitizer"
    NO_OWN_KERNELS = "no_own_kernels"
    IDLE_KERNELS = "idle_kernels"

    # The measurement.
    NOT_MEASURED = "not_measured"
    NOISY = "noisy"
    DISTURBED = "disturbed"
    CLOCK = "clock"
    BELOW_FLOOR = "below_floor"
    HOST_BOUND = "host_bound"
    LOW_MEMORY = "low_memory"

    OUTDATED = "outdated"
    """A row that a run kept, though its latest command had other settings, problems or software."""
    OTHER = "other"
    """A warning in a run folder of format 1, which had no codes."""


class Notice(NamedTuple):
    code: Code
    text: str


NOT_MEASURED = "not measured: "


def not_measured(what: str, why: str) -> Notice:
    """Explains an empty column."""
    return Notice(Code.NOT_MEASURED, f"{NOT_MEASURED}{what} ({why})")
