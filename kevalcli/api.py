"""The Python API. The calling process never imports torch or runs a submission, so its own state cannot matter."""

import logging
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from typing_extensions import Self

from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.result import Result
from kevalcli.core.settings import NAMES, PROBLEM_NAMES, Settings
from kevalcli.engine.engine import Engine
from kevalcli.engine.in_flight import as_finished
from kevalcli.engine.workers import hidden_paths_and_packages
from kevalcli.intake import load_problem, load_settings, load_submission, with_stated_precision

Source = str | os.PathLike[str]
"""A path names a file, and a str is source text."""

_OF_THE_EVALUATOR = (
    "device",
    "cpu_slots",
    "jobs",
    "require_sandbox",
    "allow_unconfined",
    "ray",
    "per_problem",
    "packages",
)
_log = logging.getLogger("kevalcli")


def evaluate(submission: Source, problem: Source, **settings: Any) -> Result:
    """Build, check and measure one submission. Each call starts new processes; an `Evaluator` keeps them."""
    with Evaluator(**settings) as evaluator:
        return evaluator.evaluate(submission, problem)


class Evaluator:
    """Keeps judges warm between evaluations. Any number of threads may share one.

    `settings` are those of a YAML config, and win over the file `config`. Whatever a submission does, the outcome is
    a `Result`. Wrong arguments raise `UsageError`; a closed evaluator, or one with no device left, `KevalError`.
    """

    def __init__(self, *, config: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        _refuse_others(settings, (*PROBLEM_NAMES, *_OF_THE_EVALUATOR))
        if isinstance(packages := settings.get("packages"), str | os.PathLike):
            packages = [packages]
        if isinstance(packages, list | tuple):
            settings["packages"] = [os.path.abspath(package) for package in packages]
        self._settings = load_settings(None if config is None else Path(config), settings)
        self._owner = os.getpid()
        self._engine = Engine(self._settings, hidden_paths_and_packages(self._settings), _log.warning)
        self._engine.start()
        self._finalizer = weakref.finalize(self, _abandon, self._engine, self._owner)
        self._finalizer.atexit = False  # the processes end by themselves with this one

    def evaluate(self, submission: Source, problem: Source, **settings: Any) -> Result:
        """Wait for one result. `settings` change the evaluator's own for this call."""
        future = self.submit(submission, problem, **settings)
        try:
            return future.result()
        finally:
            future.cancel()

    def submit(self, submission: Source, problem: Source, **settings: Any) -> "Future[Result]":
        """Start an evaluation. It can be cancelled at any time."""
        if os.getpid() != self._owner:
            raise KevalError("this evaluator belongs to the process that made it. Make another after the fork")
        loaded_problem = load_problem(_source(problem, "problem"))
        source = _source(submission, "submission")
        loaded = load_submission(source, loaded_problem, self._settings.packages, self._settings.hidden_paths())
        _refuse_others(settings, PROBLEM_NAMES)
        own = self._settings.for_problem(loaded_problem.name)
        chosen = Settings.parse(own.verdict_values() | settings) if settings else own
        chosen, notes = with_stated_precision([loaded], chosen)
        for note in notes:
            _log.info(note)
        future = self._engine.submit(loaded, chosen)
        future.add_done_callback(lambda _: self)  # an evaluator with work to do must not be collected
        return future

    def evaluate_many(self, pairs: Iterable[tuple[Source, Source]], **settings: Any) -> Iterator[tuple[int, Result]]:
        """For each (submission, problem), yield its position in `pairs` and its result, as each finishes.

        `pairs` is read only a few hundred ahead. Leaving the loop cancels the rest.
        """

        def started() -> Iterator[tuple[int, Future[Result]]]:
            for position, pair in enumerate(pairs):
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise UsageError(f"item {position} is not a pair of a submission and its problem")
                yield position, self.submit(*pair, **settings)

        return as_finished(started())

    def close(self) -> None:
        """End all its processes. Unfinished futures fail with `KevalError`."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        if os.getpid() == self._owner and self._finalizer.detach():
            self._engine.__exit__(*exception)

    def __reduce__(self) -> Any:
        raise TypeError("an Evaluator holds processes, so it cannot be pickled. Make one in each process")


def _abandon(engine: Engine, owner: int) -> None:
    if os.getpid() == owner:  # a collection can start in any thread, also in one that closing waits for
        threading.Thread(target=engine.close, daemon=True).start()


def _source(value: object, what: str) -> Path | str:
    if isinstance(value, os.PathLike):
        return Path(value)
    if not isinstance(value, str):
        raise UsageError(f"the {what} should be a Path or source text, not {type(value).__name__}")
    return value


def _refuse_others(settings: Mapping[str, Any], allowed: tuple[str, ...]) -> None:
    for name in settings:
        if name in _OF_THE_EVALUATOR and name not in allowed:
            raise UsageError(f"{name} cannot change between calls. Pass it to Evaluator()")
        if name in NAMES and name not in allowed:
            raise UsageError(f"{name} is a setting of `keval eval`, and has no meaning in the Python API")
