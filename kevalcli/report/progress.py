"""What a run shows while it works: a bar on a terminal, and a line for each row in a log."""

import threading
from collections import Counter

from rich import progress
from rich.console import Console
from rich.text import Text
from typing_extensions import Self

from kevalcli.core.result import Result
from kevalcli.report import rows, units
from kevalcli.report.terminal import emit
from kevalcli.report.text import one_line


class Progress:
    """Counts from `done`, the rows that an earlier run left, to `total`. Any thread may call it."""

    def __init__(self, total: int, done: int, console: Console, *, names_origins: bool = False) -> None:
        self._names_origins = names_origins
        self._total = total
        self._done = done
        self._console = console
        self._lock = threading.Lock()
        self._tally: Counter[str] = Counter()
        self._bar = progress.Progress(
            progress.SpinnerColumn("line"),
            progress.MofNCompleteColumn(),
            progress.BarColumn(bar_width=24),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            # Drawing takes CPU time from whatever is being timed.
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=total, completed=done)
        self._live = console.is_terminal and console.is_interactive

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()

    def advance(self, result: Result) -> None:
        with self._lock:
            self._done += 1
            if self._live:
                self._tally["ok" if result.correct else "unjudged" if result.status.machine_fault else "failed"] += 1
                tally = ", ".join(f"{number:,} {kind}" for kind, number in self._tally.items())
                self._bar.update(self._task, completed=self._done, description=tally)
            else:
                counter = f"[{self._done:>{len(str(self._total))}}/{self._total}]"
                emit(self._console, [Text(f"{counter} {_line(result, self._names_origins)}")])

    def note(self, text: str) -> None:
        with self._lock:
            emit(self._console, [Text(one_line(text), "dim")])


def _line(result: Result, with_origin: bool) -> str:
    name = rows.full_name(result) if with_origin else result.submission
    parts = [one_line(name), rows.status_label(result)]
    if result.status.measured:
        parts += [units.duration(result.time_ms), units.ratio(result.speedup)]
    if not result.correct:
        parts.append(one_line(result.reason, 160))
    return "  ".join(filter(None, parts))
