"""End a call whose kernels have already run too long for the calls after it to fit in the time limit."""

from collections.abc import Callable

from kevalcli.device.tuning import Tuning
from kevalcli.ipc.handle import WATCH_S, Runner


class Overrun:
    """Only unbroken work on the GPU counts: a call that compiles has the whole limit."""

    def __init__(
        self, runner: Runner, calls_after: int, timeout: float, is_busy: Callable[[], bool], tuning: Tuning
    ) -> None:
        self._runner, self._calls_after, self._timeout, self._is_busy = runner, calls_after, timeout, is_busy
        self._busy_s, self._least_s = 0.0, tuning.first_call_busy_s

    def __call__(self) -> str:
        self._busy_s = self._busy_s + WATCH_S if self._is_busy() else 0
        if self._busy_s < self._least_s or self._busy_s * self._calls_after <= self._runner.remaining:
            return ""
        return (
            f"still {self._runner.doing} with the GPU busy for {self._busy_s:g} s on end, "
            f"so {self._calls_after + 1} such calls cannot fit in {self._timeout:g} s (--timeout)"
        )
