"""The service, apart from HTTP: it takes work while there is room, evaluates each source once, and saves each row."""

import functools
import logging
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from cachetools import FIFOCache

from kevalcli.core.errors import KevalError
from kevalcli.core.result import Result
from kevalcli.core.reward import reward
from kevalcli.core.sources import Submission, digest
from kevalcli.engine.engine import Engine, QueueFull
from kevalcli.engine.workers import hidden_paths_and_packages
from kevalcli.report.feedback import feedback, structured
from kevalcli.serve.http.metrics import Metrics
from kevalcli.serve.http.redaction import PathRedactor
from kevalcli.serve.problems import Problems
from kevalcli.serve.rows import for_author, open_run

_REMEMBERED = 10_000
_log = logging.getLogger("kevalcli")


class Stopping(KevalError):
    """The service finishes what it has, and takes no more."""


class Answer(NamedTuple):
    json: msgspec.Raw
    """A result's fields with `reward` and `feedback`. Thousands are remembered, and as text each is far smaller."""
    error: str = ""

    @classmethod
    def unanswered(cls, error: str) -> "Answer":
        return cls(msgspec.Raw(msgspec.json.encode({"error": error, "reward": None})), error)


@dataclass(eq=False)
class Evaluation:
    """One source on its way to an answer, shared by all who asked for it."""

    key: str
    result: "Future[Result] | None"
    """None once it is answered: a result's log and samples are not worth remembering."""
    answer: "Future[Answer]" = field(default_factory=Future)
    waiters: int = 0
    started: float = field(default_factory=time.monotonic)


class Service:
    """Safe to call from any thread."""

    def __init__(self, engine: Engine, problems: Problems, entrant: str) -> None:
        self.engine, self.problems, self.metrics = engine, problems, Metrics(engine)
        self.stopping = False
        self._entrant = entrant
        self._run = open_run(engine.settings, engine.machine)
        self._redact = PathRedactor(
            path.parent if path.is_file() else path for path in hidden_paths_and_packages(engine.settings)
        )
        self._lock = threading.RLock()
        self._unanswered: dict[str, Evaluation] = {}
        self._answered: FIFOCache[str, Answer] = FIFOCache(_REMEMBERED)
        self._saving = ThreadPoolExecutor(1)  # no judge waits for the disk
        self._usual_s = 1.0

    @property
    def idle(self) -> bool:
        return not self._unanswered

    @property
    def retry_after_s(self) -> int:
        """About when a tenth of a full queue will have gone."""
        return min(max(round(self._usual_s / 10), 1), 60)

    def accept(self, requests: Iterable[tuple[str, str]]) -> list[Evaluation]:
        """Take each problem's name and code, or none of them. The caller must `release` what it gets."""
        submissions = [self.problems.submission(problem, code, self._entrant) for problem, code in requests]
        keys = [digest(s.name, s.source, s.files, s.rejected) for s in submissions]
        with self._lock:
            if self.stopping:
                raise Stopping("the service is stopping")
            new = {key for key in keys if key not in self._unanswered and key not in self._answered}
            if new and len(self._unanswered) + len(new) > (self.engine.max_pending or 0):
                raise QueueFull(f"the queue has no room for {len(new)} more")
            return [self._join(key, submission) for key, submission in zip(keys, submissions, strict=True)]

    def release(self, evaluations: Iterable[Evaluation]) -> None:
        """Say that their answers are no longer awaited. Work that nobody awaits is cancelled."""
        with self._lock:
            for evaluation in evaluations:
                evaluation.waiters -= 1
                if not evaluation.waiters and evaluation.result and evaluation.result.cancel():
                    del self._unanswered[evaluation.key]
                    self.metrics.cancelled.inc()

    def close(self) -> None:
        self.engine.close(wait_for_compilers=False)
        self._saving.shutdown()
        self._run.close()

    def _join(self, key: str, submission: Submission) -> Evaluation:
        if evaluation := self._unanswered.get(key):
            self.metrics.repeats.inc()
        elif key in self._answered:
            self.metrics.repeats.inc()
            evaluation = Evaluation(key, None)
            evaluation.answer.set_result(self._answered[key])
        else:
            future = self.engine.submit(submission)
            evaluation = self._unanswered[key] = Evaluation(key, future)
            finish = functools.partial(self._finish, evaluation, submission)
            future.add_done_callback(lambda done: self._saving.submit(finish, done))
        evaluation.waiters += 1
        return evaluation

    def _finish(self, evaluation: Evaluation, submission: Submission, future: "Future[Result]") -> None:
        if future.cancelled():
            return
        try:
            result = future.result()
            saved = self._save(submission, result)
            shown = self._redact(for_author(result, self.engine.settings), submission.source)
            fields = {**structured(shown), "reward": reward(result), "feedback": feedback(shown)}
            answer, holds = Answer(msgspec.Raw(msgspec.json.encode(fields))), saved and not result.status.machine_fault
        except Exception as error:  # whoever waits must hear of it
            _log.error("%s has no answer: %s", submission.name, error, exc_info=not isinstance(error, KevalError))
            answer, holds = Answer.unanswered("the service could not evaluate it. Its log says why"), False
        seconds = time.monotonic() - evaluation.started
        self.metrics.seconds.observe(seconds)
        with self._lock:
            self._usual_s += (seconds - self._usual_s) / 16
            del self._unanswered[evaluation.key]
            evaluation.result = None
            if holds:  # a machine's fault is tried again, and so is a row that could not be saved
                self._answered[evaluation.key] = answer
        evaluation.answer.set_result(answer)

    def _save(self, submission: Submission, result: Result) -> bool:
        """A full disk must not stop the training, so it costs the row and not the answer."""
        self.metrics.evaluations.labels(result.status).inc()
        try:
            self._run.append(submission, result, more_follow=len(self._unanswered) > 1)
        except (KevalError, OSError) as error:
            self.metrics.unsaved.inc()
            _log.error("%s could not be saved: %s", submission.name, error)
            return False
        return True
