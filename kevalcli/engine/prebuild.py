"""All that can be done for a submission before it has a device: look at its text, and build its extensions."""

import contextlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from kevalcli.build.builder import Builder
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.core.status import Status
from kevalcli.intake import inspect_source
from kevalcli.ipc.handle import Fault, Runner, build_seconds, runner_order
from kevalcli.ipc.messages import Done, DryRun, Load, Stop
from kevalcli.ipc.spawn import Spawner
from kevalcli.judge.protocol import Prebuilt
from kevalcli.judge.runners import faults
from kevalcli.sandbox.policy import Policy

_BUILDS = re.compile(r"cpp_extension|load_inline")
_PATIENCE_S = 30
"""A scout only saves time later, so it gives up sooner than the real run."""
_DEFAULT_ARCH = "9.0"


def triage(submission: Submission) -> Result | None:
    """The row of a file that its text alone decides."""
    if submission.rejected or submission.problem is None:
        return Result.of(submission, Status.INVALID, submission.rejected or "there is no problem to pair it with")
    source = inspect_source(submission)
    if source.syntax_error:
        return Result.of(submission, Status.COMPILE_ERROR, source.syntax_error, compiled=False)
    if not source.defines_model:
        return Result.of(submission, Status.INVALID, "the file defines no ModelNew")
    return None


def may_build(submission: Submission) -> bool:
    """A wrong no costs only time: a build that nobody foresaw takes the same route later."""
    return bool(_BUILDS.search(submission.source))


class Prebuilder:
    """Runs submissions in confined runners that cannot open a GPU, and builds what they ask for."""

    def __init__(
        self,
        spawner: Spawner,
        cache_dir: Path,
        arch: str | None,
        hidden: Sequence[Path],
        progress: Callable[[str], None] | None = None,
    ) -> None:
        self._spawner, self._cache_dir, self._arch = spawner, cache_dir, arch
        self._hidden, self._progress = hidden, progress

    def builder(self, settings: Settings) -> Builder:
        return Builder(
            self._cache_dir,
            arch=self._arch,
            route=settings.route,
            timeout=settings.build_timeout,
            hidden=self._hidden,
            progress=self._progress,
        )

    def build(self, submission: Submission, settings: Settings) -> Prebuilt:
        source = inspect_source(submission)
        scout = DryRun(Load.of(submission, source.referenced, settings.sizes), self._arch or _DEFAULT_ARCH)
        failure, imported = None, False
        with Runner(self._spawner, runner_order(None, settings, Policy(hidden=self._hidden))) as runner:
            runner.accepts_cuda = True
            try:
                builder = self.builder(settings)
                builder.load_ahead()  # while the fork server may still be importing torch
                runner.ask(Stop(), Done)
                runner.allow(min(settings.timeout, _PATIENCE_S), builder, settings.build_timeout)
                runner.stage = "importing"
                runner.ask(scout, Done)
                imported = True
                runner.wait(Done)
            except Fault as fault:
                failure = faults.classify(fault, submission, source.imports, runner.builds, gpu=False)
        return _summary(submission, runner, failure, imported, source.build_calls)

    def export(self, ahead: Prebuilt, settings: Settings) -> tuple[bytes, ...]:
        """Its builds as cache entries, for a judge on another machine."""
        entries = []
        for key in ahead.keys:
            with contextlib.suppress(KeyError):  # a failure that may depend on the machine is not cached
                entries.append(self.builder(settings).export_entry(key))
        return tuple(entries)


def _summary(
    submission: Submission, runner: Runner, failure: Fault | None, imported: bool, build_calls: int
) -> Prebuilt:
    builds = runner.builds
    last = builds[-1].outcome.status if builds else "built"
    unreached = ""
    unbuilt = failure is not None and failure.status is Status.COMPILE_ERROR and bool(builds)
    if failure and imported and not unbuilt and (last == "built" or failure.claim):
        # The rehearsal may have failed only for want of a device.
        unreached = failure.reason if build_calls and not builds else ""
        failure = None
    doubtful = failure is not None and failure.claim is not None and failure.claim.kind == "pretence"
    if failure and doubtful and len(builds) < build_calls:
        unreached = failure.reason
    failed_at_import = (
        last == "failed" and not imported and failure is not None and failure.status is Status.COMPILE_ERROR
    )
    caught = None if failure else faults.build_failure(submission, builds)
    return Prebuilt(
        status=failure.status if failure else None,
        reason=failure.reason if failure else "",
        detail=failure.detail if failure else "",
        settled=failed_at_import or last == "timeout",
        doubtful=doubtful,
        cuda=any(b.request.cuda and (b.outcome.status != "failed" or failure is not None) for b in builds),
        seconds=round(build_seconds(builds), 3) if builds else None,
        route=faults.routes(builds),
        route_reason=next((build.outcome.reason for build in builds if build.outcome.reason), ""),
        caught=caught.reason if caught else "",
        unreached=unreached,
        keys=tuple(
            dict.fromkeys(b.outcome.key for b in builds if b.outcome.status in ("built", "failed") and b.outcome.key)
        ),
        libraries=tuple(dict.fromkeys(build.outcome.library for build in builds if build.outcome.library)),
        log=faults.build_log(builds) + runner.log(),
    )
