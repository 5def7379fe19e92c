"""A request's evaluations, until all are answered, its deadline passes or it is cancelled."""

import asyncio
import contextlib
import secrets
import time
from typing import Literal

from kevalcli.engine.engine import QueueFull
from kevalcli.serve.http.service import Answer, Evaluation, Service

State = Literal["running", "done", "cancelled", "expired"]

_MOST_RUNNING = 4096
"""Repeats of one source take no room in the queue, so the number of those who wait has a limit of its own."""
_KEPT_ANSWERS = 10_000
"""Jobs that have ended can be fetched until later ones hold this many answers."""
_FETCH_S = 10
"""How long a stopping service waits for a finished job to be fetched."""
_UNANSWERED = {"cancelled": "it was cancelled", "expired": "the deadline passed"}


class Job:
    """It lives in the event loop."""

    def __init__(self, service: Service, evaluations: list[Evaluation], deadline_s: float | None) -> None:
        self.id = secrets.token_urlsafe(12)
        self.state: State = "running"
        self.answers: list[Answer | None] = [None] * len(evaluations)
        self.ended = asyncio.Event()
        self.ended_at = 0.0
        self.fetched = False
        """Whether it was polled after it ended."""
        self._service, self._evaluations = service, evaluations
        self._loop = asyncio.get_running_loop()
        self._timer = None if deadline_s is None else self._loop.call_later(deadline_s, self.end, "expired")
        for evaluation in evaluations:
            evaluation.answer.add_done_callback(self._wake)

    def end(self, state: State) -> None:
        if self.state == "running":
            self._collect()
            self.state, self.ended_at = state if None in self.answers else "done", time.monotonic()
            self.answers = [answer or Answer.unanswered(_UNANSWERED[state]) for answer in self.answers]
            self._service.release(self._evaluations)
            self._evaluations = []
            if self._timer:
                self._timer.cancel()
            self.ended.set()

    def _wake(self, _: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._advance)

    def _advance(self) -> None:
        if self.state == "running":
            self._collect()
            if None not in self.answers:
                self.end("done")

    def _collect(self) -> None:
        self.answers = [e.answer.result() if e.answer.done() else None for e in self._evaluations]


class Jobs:
    """Those that clients poll: all that run, and the latest that have ended."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    def check_room(self) -> None:
        if sum(job.state == "running" for job in self._jobs.values()) >= _MOST_RUNNING:
            raise QueueFull(f"{_MOST_RUNNING} jobs are running")

    def add(self, job: Job) -> None:
        room = _KEPT_ANSWERS
        for old in sorted((j for j in self._jobs.values() if j.state != "running"), key=lambda j: -j.ended_at):
            if room <= 0:
                del self._jobs[old.id]
            room -= len(old.answers)
        self._jobs[job.id] = job

    def get(self, job_id: str) -> Job | None:
        if job := self._jobs.get(job_id):
            job.fetched = job.state != "running"
        return job

    def all_fetched(self) -> bool:
        too_old = time.monotonic() - _FETCH_S
        return all(job.fetched or (job.state != "running" and job.ended_at < too_old) for job in self._jobs.values())
