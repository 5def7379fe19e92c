"""Compile submissions without running them on any device."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.device.inventory import find_slots
from kevalcli.engine.engine import Engine
from kevalcli.engine.in_flight import as_finished
from kevalcli.engine.local import LocalWorkers
from kevalcli.engine.prebuild import may_build, triage


class Compiled(NamedTuple):
    submission: str
    compiled: bool
    route: str = ""
    seconds: float = 0.0
    libraries: tuple[str, ...] = ()
    reason: str = ""
    """Why it did not compile, or why it left the thin route."""


def build_all(
    submissions: Sequence[Submission],
    settings: Settings,
    arch: str | None,
    hidden: Sequence[Path],
    note: Callable[[str], None],
) -> Iterator[Compiled]:
    """Yields each file as it finishes."""
    workers = LocalWorkers(find_slots("cpu"), settings.jobs, hidden, note, arch)
    with Engine(settings, note=note, workers=workers) as engine:
        unbuilt = []
        for submission in submissions:
            if decided := triage(submission):
                yield Compiled(submission.name, False, reason=decided.reason)
            elif may_build(submission):
                unbuilt.append(submission)
            else:
                yield Compiled(submission.name, True)
        for name, prebuilt in as_finished((submission.name, engine.build(submission)) for submission in unbuilt):
            reason = prebuilt.reason or next((build.reason for build in prebuilt.builds if build.reason), "")
            seconds = prebuilt.seconds or 0.0
            yield Compiled(name, bool(prebuilt.compiled), prebuilt.route, seconds, prebuilt.libraries, reason)
