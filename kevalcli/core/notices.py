"""What a row says beside its verdict. A program reads a notice's code, and a person reads its text."""

from typing import NamedTuple

from kevalcli.core.enums import StrEnum


class Code(StrEnum):
    # The file, and how it was read.
    CLEANED = "cleaned"
    """Prose or fences were removed. Check that the right block was kept."""
    PAIRING = "pairing"
    """Its problem was a guess, or its sample is listed twice. Name it exactly."""
    FILE_LEFT_OUT = "file_left_out"
    """A file beside it could not be used. Mend the cause if it is needed."""
    IS_REFERENCE = "is_reference"
    """It is a copy of the reference. Write a kernel."""
    BORROWS = "borrows"
    """It uses names from the problem's file. Define them, to run it elsewhere."""
    CAUGHT_BUILD = "caught_build"
    """Its build failed and it fell back. Mend the build, since the time is the fallback's."""

    # The problem.
    WEAK_PROBLEM = "weak_problem"
    """A pass on this problem proves little. Run `keval audit`."""
    SECRET_WORKLOADS = "secret_workloads"
    """Its log is withheld, since the workloads are secret. Debug on public ones."""

    # What the checks saw.
    WRITES_INPUT = "writes_input"
    """It changes an input. Make sure that callers expect that."""
    UNSTEADY_OUTPUT = "unsteady_output"
    """One input gave different outputs. Look for a race."""
    REDUCED_PRECISION = "reduced_precision"
    """It computes with fewer bits than the problem. Compare by `reduced_speedup`."""
    PROBLEMS_RULE = "problems_rule"
    """Only the problem's own looser check lets it pass. Look at `max_abs_err`."""
    SANITIZER = "sanitizer"
    """compute-sanitizer found an error. `keval show` has the line."""
    NO_OWN_KERNELS = "no_own_kernels"
    """Torch does the work. Write a kernel, or launch yours."""
    OWN_KERNELS_REPORTED = "own_kernels_reported"
    """It met the demand for own kernels by a profile from its own process. For a stranger's file, read the source."""
    OWN_KERNELS_UNKNOWN = "own_kernels_unknown"
    """It has no usable profile, so its speed earns no reward. The notice says why."""
    IDLE_KERNELS = "idle_kernels"
    """A kernel was built and never launched. Call it or delete it."""

    # The measurement.
    NOT_MEASURED = "not_measured"
    """A column is empty. The text says what is missing."""
    NOISY = "noisy"
    """The time is uncertain. Use an idle machine or a larger `time_budget`."""
    DISTURBED = "disturbed"
    """The GPU was throttled or shared. Evaluate it again with `--fresh`."""
    CLOCK = "clock"
    """The judge's clock gives more time than the call seemed to take. The text says why."""
    BELOW_FLOOR = "below_floor"
    """It is faster than the hardware should allow. Check that it does all the work."""
    HOST_BOUND = "host_bound"
    """Python or launches limit it. Fuse kernels, or use a CUDA graph."""
    LOW_MEMORY = "low_memory"
    """Device memory ran low. Use smaller `sizes`."""

    OUTDATED = "outdated"
    """The row is from other settings, problems or software. Evaluate it again."""
    OTHER = "other"
    """An uncoded warning in a run folder of format 1. Read its text."""


class Notice(NamedTuple):
    code: Code
    text: str


NOT_MEASURED = "not measured: "


def not_measured(what: str, why: str) -> Notice:
    """Explains an empty column."""
    return Notice(Code.NOT_MEASURED, f"{NOT_MEASURED}{what} ({why})")
