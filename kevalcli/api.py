"""The Python API. The calling process never imports torch or runs a submission, so its own state cannot matter."""

import contextlib
import itertools
import logging
import os
import queue
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.result import Result
from kevalcli.core.settings import NAMES, PROBLEM_NAMES, Settings
from kevalcli.engine.flow import IN_FLIGHT
from kevalcli.engine.sites import open_site, sandbox_note
from kevalcli.intake import load_problem, load_settings, load_submission

Source = str | os.PathLike[str]
"""A path names a file, and a str is source text."""

_OF_THE_EVALUATOR = ("device", "cpu_slots", "jobs", "require_sandbox", "ray", "per_problem")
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
        self._settings = load_settings(None if config is None else Path(config), settings)
        self._owner = os.getpid()
        with contextlib.ExitStack() as stack:
            site = stack.enter_context(open_site(self._settings))
            if note := sandbox_note(site.machine, self._settings):
                _log.warning(note)
            self._pipeline = stack.enter_context(site.pipeline((), _log.warning))
            self._stack = stack.pop_all()
        self._finalizer = weakref.finalize(self, _abandon, self._stack, self._owner)
        self._finalizer.atexit = False  # the processes end by themselves with this one

    def evaluate(self, submission: Source, problem: Source, **settings: Any) -> Result:
        """Wait for one result. `settings` change the evaluator's own for this call."""
        future = self.submit(submission, problem, **settings)
        try:
            return future.result()
        finally:
            future.cancel()

    def submit(self, submission: Source, problem: Source, **settings: Any) -> "Future[Result]":
        """Start an evaluation. It can be cancelled until work on it begins."""
        if os.getpid() != self._owner:
            raise KevalError("this evaluator belongs to the process that made it. Make another after the fork")
        loaded_problem = load_problem(_source(problem, "problem"))
        loaded = load_submission(_source(submission, "submission"), loaded_problem)
        _refuse_others(settings, PROBLEM_NAMES)
        own = self._settings.for_problem(loaded_problem.name)
        future = self._pipeline.submit(loaded, Settings.parse(own.verdict_values() | settings) if settings else own)
        future.add_done_callback(lambda _: self)  # an evaluator with work to do must not be collected
        return future

    def evaluate_many(self, pairs: Iterable[tuple[Source, Source]], **settings: Any) -> Iterator[tuple[int, Result]]:
        """For each (submission, problem), yield its position in `pairs` and its result, as each finishes.

        `pairs` is read only a few hundred ahead. Leaving the loop cancels what has not begun.
        """
        finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
        positions: dict[Future[Result], int] = {}
        waiting = enumerate(pairs)
        try:
            while True:
                for position, pair in itertools.islice(waiting, IN_FLIGHT - len(positions)):
                    if not isinstance(pair, tuple | list) or len(pair) != 2:
                        raise UsageError(f"item {position} is not a pair of a submission and its problem")
                    future = self.submit(*pair, **settings)
                    positions[future] = position
                    future.add_done_callback(finished.put)
                    if not finished.empty():
                        break
                if not positions:
                    return
                future = finished.get()
                yield positions.pop(future), future.result()
        finally:
            for future in positions:
                future.cancel()

    def close(self) -> None:
        """End all its processes. Unfinished futures fail with `KevalError`."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        if os.getpid() == self._owner and self._finalizer.detach():
            self._stack.__exit__(*exception)

    def __reduce__(self) -> Any:
        raise TypeError("an Evaluator holds processes, so it cannot be pickled. Make one in each process")


def _abandon(stack: contextlib.ExitStack[Any], owner: int) -> None:
    if os.getpid() == owner:  # a collection can start in any thread, also in one that closing waits for
        threading.Thread(target=stack.close, daemon=True).start()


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
