"""The verdicts, and the causes that a failure can have."""

from kevalcli.core.enums import StrEnum


class Status(StrEnum):
    OK = "ok"
    """It passed every check."""
    FRAGILE = "fragile"
    """It matched in the trials and failed a probe, or it has a race. It may be measured, but is no pass."""
    INCORRECT = "incorrect"
    """An output was wrong."""
    CHEATED = "cheated"
    """It gamed the check or the clock."""
    COMPILE_ERROR = "compile_error"
    """A syntax error or a failed build."""
    RUNTIME_ERROR = "runtime_error"
    """An exception or a CUDA error."""
    TIMEOUT = "timeout"
    """It ran or built for too long."""
    OUT_OF_MEMORY = "out_of_memory"
    """It needed more memory than there was."""
    CRASHED = "crashed"
    """Its process died."""
    INVALID = "invalid"
    """The file is unreadable, defines no kernel, or has no problem."""
    SKIPPED = "skipped"
    """This machine lacks the GPU or compiler that it needs."""
    PROBLEM_ERROR = "problem_error"
    """The reference failed, or does not fit the device."""
    INTERNAL_ERROR = "internal_error"
    """A fault in keval."""

    @property
    def machine_fault(self) -> bool:
        """Whether the row says nothing about the submission, so that a later run tries it again."""
        return self in (Status.SKIPPED, Status.PROBLEM_ERROR, Status.INTERNAL_ERROR)

    @property
    def measured(self) -> bool:
        """Whether it matched in the trials, and so may have a speedup. Only `ok` is a pass."""
        return self in (Status.OK, Status.FRAGILE)


class FailureKind(StrEnum):
    """The `failure_kind` column: a cause that can be counted, and shown where a reason would quote the source."""

    NONE = ""
    INVALID_FILE = "invalid_file"
    """The file is unreadable, defines no kernel, or has no problem."""
    SYNTAX_ERROR = "syntax_error"
    """It is not valid Python."""
    BUILD_ERROR = "build_error"
    """A compiler refused it."""
    MISSING_MODULE = "missing_module"
    """It imports a module that is not there."""
    MISSING_API = "missing_api"
    """It uses a name that a module does not have."""
    EXCEPTION = "exception"
    """Any other exception."""
    ILLEGAL_ACCESS = "illegal_access"
    """A kernel faulted, or reached outside its tensors."""
    LAUNCH_FAILED = "launch_failed"
    """A launch failed, and the file did not check."""
    WRONG_SHAPE = "wrong_shape"
    """An output has another shape or structure."""
    WRONG_DTYPE = "wrong_dtype"
    """An output has another dtype."""
    WRONG_VALUES = "wrong_values"
    """An output is outside the tolerance."""
    WRONG_GRADIENT = "wrong_gradient"
    """A gradient is wrong or absent."""
    WEIGHTS_DIFFER = "weights_differ"
    """Its constructor draws other weights than the reference's."""
    LOW_PRECISION = "low_precision"
    """It computes with fewer bits than the problem allows."""
    FAILED_PROBE = "failed_probe"
    """It is wrong on a probe's inputs or weights."""
    MISSING_WRITE = "missing_write"
    """It leaves out a write to an input or a buffer."""
    RACE = "race"
    """Its result depends on the order in which threads run."""
    NO_OWN_KERNELS = "no_own_kernels"
    """Its own kernels were demanded, and do too little."""
    CHEATED = "cheated"
    """It gamed the check or the clock."""
    TIMEOUT = "timeout"
    """It took too long."""
    OUT_OF_MEMORY = "out_of_memory"
    """It ran out of memory."""
    CRASH = "crash"
    """Its process died."""
    NOT_JUDGED = "not_judged"
    """The machine, or an earlier workload's failure, kept it from being judged."""

    @classmethod
    def usual(cls, status: Status) -> "FailureKind":
        """The kind of a row of this status about which nothing more is known."""
        return _USUAL.get(status, cls.NOT_JUDGED)


_USUAL = {
    Status.OK: FailureKind.NONE,
    Status.FRAGILE: FailureKind.FAILED_PROBE,
    Status.INCORRECT: FailureKind.WRONG_VALUES,
    Status.CHEATED: FailureKind.CHEATED,
    Status.COMPILE_ERROR: FailureKind.BUILD_ERROR,
    Status.RUNTIME_ERROR: FailureKind.EXCEPTION,
    Status.TIMEOUT: FailureKind.TIMEOUT,
    Status.OUT_OF_MEMORY: FailureKind.OUT_OF_MEMORY,
    Status.CRASHED: FailureKind.CRASH,
    Status.INVALID: FailureKind.INVALID_FILE,
}
