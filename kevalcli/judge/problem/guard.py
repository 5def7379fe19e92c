"""Problem code is trusted, but it can raise, hang or crash the judge."""

import contextlib
import os
import signal
import traceback
from collections.abc import Iterator

import torch

from kevalcli.core.status import Status
from kevalcli.device.out_of_memory import is_out_of_memory
from kevalcli.ipc.fault import Fault
from kevalcli.judge.problem.opened import recording
from kevalcli.program.loading import missing_module
from kevalcli.sandbox.policy import PACKAGE


class ProblemGuard:
    def __init__(self, flag_fd: int, opened: set[str] | None = None) -> None:
        """The file's first byte says whether problem code is running. The engine reads it if the judge dies."""
        self._flag, self._opened = flag_fd, set() if opened is None else opened

    def noting(self, opened: set[str]) -> "ProblemGuard":
        """A guard that adds to `opened` the files that the code under it reads."""
        return ProblemGuard(self._flag, opened)

    @contextlib.contextmanager
    def __call__(self, what: str, seconds: float) -> Iterator[None]:
        os.pwrite(self._flag, b"1", 0)
        # The default action ends the process, which also works where the hang is in native code.
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            with recording(self._opened):
                yield
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error):  # by its type from here on, since a full GPU does not stay full
                raise torch.OutOfMemoryError(str(error)) from error
            report = traceback.TracebackException.from_exception(error)
            report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(str(PACKAGE))]
            first_line = next(iter(str(error).strip().splitlines()), "")[:400]
            reason = f"{what} raised {type(error).__name__}: {first_line}"
            detail = "".join(report.format())[-8000:]
            raise Fault(Status.PROBLEM_ERROR, reason, detail, missing_module=missing_module(error)) from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            os.pwrite(self._flag, b"0", 0)


def describe_error(error: BaseException) -> str:
    """For one that running a reference raised outside the guard, or that the guard let pass."""
    what = "the reference does not fit the device" if is_out_of_memory(error) else type(error).__name__
    return f"{what}: {str(error)[:300]}"
