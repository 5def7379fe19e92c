"""What `--watch` prints for each save of a submission, with what has changed since the last."""

import time

from rich.console import Console
from rich.text import Text

from kevalcli.core.result import Result
from kevalcli.core.sources import Problem
from kevalcli.report import units
from kevalcli.report.feedback import feedback
from kevalcli.report.terminal import emit, status_style
from kevalcli.report.text import one_line


class WatchReport:
    def __init__(self, console: Console) -> None:
        self._console, self._last_note = console, ""
        self._last: dict[tuple[str, str], Result] = {}
        self._timed: dict[tuple[str, str, Problem | None], Result] = {}

    def note(self, text: str) -> None:
        if text != self._last_note:
            self._last_note = text
            emit(self._console, [Text(one_line(text), "dim")])

    def recall(self, result: Result, problem: Problem | None) -> None:
        """Show a row of the run folder, unless it is the file's last attempt."""
        last = self._last.get((result.origin, result.submission))
        if last is None or (last.status, last.reason, last.eval_s) != (result.status, result.reason, result.eval_s):
            self.show(result, problem)

    def show(self, result: Result, problem: Problem | None) -> None:
        file = result.origin, result.submission
        verdict = Text(f"{result.status}  {units.duration(result.time_ms)}", status_style(result))
        title = Text.assemble(
            (f"{time.strftime('%X')}  ", "dim"), (f"{one_line(result.submission)}  ", "bold"), verdict
        )
        lines = feedback(result).splitlines()
        if last := self._last.get(file):
            lines.append(_change(result, last, self._timed.get((*file, problem))))
        emit(self._console, [Text(), title, *(Text(f"  {line}") for line in lines)])
        self._last[file], self._last_note = result, ""
        if result.time_ms:
            self._timed[(*file, problem)] = result


def _change(result: Result, last: Result, last_timed: Result | None) -> str:
    """`last_timed` is the latest earlier attempt that has a time on the same problem, so a typo loses no comparison."""
    parts = [_verdict(result, last), _time(result, last_timed) if last_timed else ""]
    return f"Since the last attempt: {'; '.join(filter(None, parts)) or f'still {result.status}'}."


def _verdict(result: Result, last: Result) -> str:
    if result.status is not last.status:
        return f"{last.status} -> {result.status}"
    if result.correct:
        return ""
    if result.max_abs_err and last.max_abs_err and f"{result.max_abs_err:.2g}" != f"{last.max_abs_err:.2g}":
        return f"largest error {last.max_abs_err:.2g} -> {result.max_abs_err:.2g}"
    if result.failed_probes != last.failed_probes:
        return f"failed probes {', '.join(last.failed_probes) or 'none'} -> {', '.join(result.failed_probes) or 'none'}"
    return f"{last.failure_kind} -> {result.failure_kind}" if result.failure_kind != last.failure_kind else ""


def _time(now: Result, then: Result) -> str:
    if not (now.time_ms and then.time_ms):
        return ""
    if now.eval_s and (now.eval_s, now.time_ms) == (then.eval_s, then.time_ms):
        return "this is its earlier row, not measured again"
    times = f"{units.duration(then.time_ms)} -> {units.duration(now.time_ms)}"
    if (now.time_high_ms or now.time_ms) < (then.time_low_ms or then.time_ms):
        return f"{units.ratio(then.time_ms / now.time_ms)} faster, {times}"
    if (now.time_low_ms or now.time_ms) > (then.time_high_ms or then.time_ms):
        return f"{units.ratio(now.time_ms / then.time_ms)} slower, {times}"
    if now.speedup and then.speedup:  # where the two sides take turns, it is steadier than the time
        speedups = f"speedup {units.ratio(then.speedup)} -> {units.ratio(now.speedup)}"
        if (now.speedup_low or now.speedup) > (then.speedup_high or then.speedup):
            return f"faster, {speedups}"
        if (now.speedup_high or now.speedup) < (then.speedup_low or then.speedup):
            return f"slower, {speedups}"
    return f"{times}, which is within the noise"
