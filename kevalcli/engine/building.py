"""Compile submissions without running them on any device."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kevalcli.core.paths import cache_dir
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.core.status import Status
from kevalcli.engine.local import default_jobs
from kevalcli.engine.prebuild import Prebuilder, may_build, triage
from kevalcli.ipc import handle
from kevalcli.ipc.spawn import ForkServer


class Compiled(NamedTuple):
    submission: str
    compiled: bool
    route: str = ""
    seconds: float = 0.0
    libraries: tuple[str, ...] = ()
    reason: str = ""
    """Why it did not compile, or why it left the fast route."""


def build_all(
    submissions: Sequence[Submission],
    settings: Settings,
    arch: str | None,
    hidden: Sequence[Path],
    progress: Callable[[str], None],
) -> Iterator[Compiled]:
    """Yields each file as it finishes."""
    waiting = iter(submissions)
    finished: queue.SimpleQueue[Compiled | Exception] = queue.SimpleQueue()

    def work(prebuilder: Prebuilder) -> None:
        try:
            for submission in waiting:
                finished.put(_build(prebuilder, submission, settings))
        except Exception as error:
            finished.put(error)

    with ForkServer([handle.ENTRY]) as server:
        prebuilder = Prebuilder(server, cache_dir(), arch, [*hidden, cache_dir()], progress)
        for _ in range(settings.jobs or default_jobs([])):
            threading.Thread(target=work, args=(prebuilder,), daemon=True).start()
        for _ in submissions:
            if isinstance(item := finished.get(), Exception):
                raise item
            yield item


def _build(prebuilder: Prebuilder, submission: Submission, settings: Settings) -> Compiled:
    if decided := triage(submission):
        return Compiled(submission.name, False, reason=decided.reason)
    assert submission.problem is not None
    if not may_build(submission):
        return Compiled(submission.name, True)
    ahead = prebuilder.build(submission, settings.for_problem(submission.problem.name))
    # An import that stumbles for want of a GPU, after its builds, has compiled all the same.
    compiled = ahead.status is None or (bool(ahead.libraries) and (ahead.status is Status.SKIPPED or ahead.doubtful))
    reason = ahead.route_reason if compiled else ahead.reason
    if ahead.doubtful:
        reason = f"its import needs an answer from its extension, so the rest was not checked: {ahead.reason}"
    if compiled and ahead.caught:
        compiled, reason = False, f"it caught its own failed build: {ahead.caught}"
    elif ahead.unreached:
        compiled, reason = False, f"without a device it does not get as far as its build: {ahead.unreached}"
    return Compiled(submission.name, compiled, ahead.route, ahead.seconds or 0.0, ahead.libraries, reason)
