"""A row while it is being filled."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

from kevalcli.core.notices import Code, Notice, not_measured
from kevalcli.core.result import Result
from kevalcli.core.sources import Submission
from kevalcli.core.status import Status

_SPEEDUPS = ("speedup", "speedup_low", "speedup_high", "compile_speedup")


class Row:
    def __init__(self, submission: Submission, device: str) -> None:
        self.submission = submission
        self.fields: dict[str, Any] = {"device": device}
        self.warnings: list[Notice] = []
        self.findings: list[str] = []
        self.log = ""
        self._stages: dict[str, float] = {}
        self._started = time.monotonic()

    def set(self, **fields: Any) -> None:
        """A figure that is not finite stays empty, as JSON has no place for it."""
        self.fields |= {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in fields.items()}

    def warn(self, text: str, code: Code = Code.OTHER) -> None:
        self.warnings.append(Notice(code, text))

    def absent(self, what: str, why: str) -> None:
        self.warnings.append(not_measured(what, why))

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._stages[name] = round(self._stages.get(name, 0) + time.monotonic() - started, 4)

    def count_earlier(self, name: str, seconds: float) -> None:
        """A stage that held the device before this row began."""
        if seconds:
            self._stages[name] = round(seconds, 4)
            self._started -= seconds

    def result(self, status: Status, reason: str = "", detail: str = "") -> Result:
        fields = {k: v for k, v in self.fields.items() if status is Status.OK or k not in _SPEEDUPS}
        return Result.of(
            self.submission,
            status,
            reason[:1200],
            detail=detail[:20_000],
            notices=self.warnings,
            findings=tuple(self.findings),
            stages_s=self._stages,
            eval_s=round(time.monotonic() - self._started, 3),
            **fields,
        )
