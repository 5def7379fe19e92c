"""Several runs as one field of entrants."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kevalcli.core.errors import UsageError
from kevalcli.core.result import Result
from kevalcli.core.sources import Benchmark
from kevalcli.report.selection import Chosen, Selection, choose
from kevalcli.store import Entry, Run, load_run


@dataclass(frozen=True)
class Field:
    runs: list[Run]
    chosen: Chosen

    @classmethod
    def read(cls, paths: Sequence[Path], selection: Selection | None = None) -> "Field":
        runs = list({run.path.resolve(): run for run in (load_run(path, details=False) for path in paths)}.values())
        return cls(runs, choose(runs, selection or Selection()))

    def results(self) -> Iterator[Result]:
        """The chosen rows of each run in turn, under their entrants' names, without samples, kernels or details."""
        return (result for _, result in self.rows())

    def rows(self) -> Iterator[tuple[Run, Result]]:
        """The same, each with its run."""
        for index, run in enumerate(self.runs):
            yield from ((run, result) for result in self._chosen(index, run.results))

    def whole_rows(self) -> Iterator[tuple[Run, Result]]:
        """The same rows in full. They come one by one, since a large run's do not fit in memory."""
        for index, run in enumerate(self.runs):
            yield from ((run, result) for result in run.each_whole(self._chosen(index, run.results)))

    def light_rows(self) -> tuple[list[Result], Callable[[Result], Result]]:
        """The rows of `results`, and a function that gives any of them in full."""
        rows = list(self.rows())
        homes = {id(result): run for run, result in rows}
        return [result for _, result in rows], lambda result: homes[id(result)].whole(result)

    def missing(self) -> Iterator[tuple[Run, list[Entry]]]:
        """Each run that is unfinished, with the chosen submissions that have no row."""
        for index, run in enumerate(self.runs):
            chosen = self._entrants(index)
            if absent := [entry for entry in run.missing if entry.identity in chosen]:
                yield run, absent

    def benchmarks(self) -> dict[str, Benchmark]:
        """What the chosen problems of other benchmarks keep for those benchmarks' scores, by problem."""
        problems = (p for run in self.runs for p in run.problems if (p.level, p.name) in self.chosen.problems)
        return {problem.name: problem.benchmark for problem in problems if problem.benchmark}

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.chosen.files) - sum(len(absent) for _, absent in self.missing())

    def require_rows(self) -> None:
        if not self.size:
            names = ", ".join(str(run.path) for run in self.runs)
            raise UsageError(f"no rows in {names}. Run `keval eval` to the end first.")

    def _chosen(self, run: int, results: Iterable[Result]) -> Iterator[Result]:
        entrants = self._entrants(run)
        for result in results:
            name = entrants.get((result.origin, result.submission))
            if name is not None:
                yield result if name == result.entrant else dataclasses.replace(result, entrant=name)

    def _entrants(self, run: int) -> dict[tuple[str, str], str]:
        return {file.entry.identity: file.entrant for file in self.chosen.files if file.run_index == run}
