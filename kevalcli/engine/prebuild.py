"""All that can be done for a submission before it has a device: look at its text, and compile its kernels."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from kevalcli.build.builder import Builder
from kevalcli.build.cache import Cache
from kevalcli.build.commands import DEFAULT_ARCH
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission, digest
from kevalcli.core.status import FailureKind, Status
from kevalcli.device.inventory import package_version
from kevalcli.intake import inspect_source
from kevalcli.ipc.builds import Build, build_log
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.handle import Runner, runner_request
from kevalcli.ipc.messages import Ack, Compiling, DryRun, Load, PackTritonCache, Ping, TritonCache
from kevalcli.ipc.spawn import Spawner
from kevalcli.judge.protocol import DryRunEnd, Prebuilt
from kevalcli.judge.runners import faults
from kevalcli.sandbox.policy import SandboxPolicy

_DRY_RUN_S = 30
"""A dry run only saves time later, so it gives up sooner than the real run."""
_EXTRA_COMPILE_S = 30
"""How much longer than a trial Triton's compiles may take, since builders share the cores."""


class _SlowCompile(Fault):
    """Its first trial would keep the GPU waiting for Triton, and then run out of time."""


def triage(submission: Submission) -> Result | None:
    """The row of a file that its text alone decides."""
    if submission.rejected or submission.problem is None:
        return Result.of(submission, Status.INVALID, submission.rejected or "there is no problem to pair it with")
    inspection = inspect_source(submission)
    if inspection.syntax_error:
        return Result.of(
            submission,
            Status.COMPILE_ERROR,
            inspection.syntax_error,
            detail=inspection.syntax_detail,
            failure_kind=FailureKind.SYNTAX_ERROR,
            compiled=False,
        )
    if inspection.no_entry_point:
        return Result.of(submission, Status.INVALID, inspection.no_entry_point)
    return None


def may_build(submission: Submission, with_triton: bool = False) -> bool:
    """A wrong no costs only time: a build that nobody foresaw takes the same route later."""
    inspection = inspect_source(submission)
    return inspection.may_build or (with_triton and "triton" in inspection.imports)


class Prebuilder:
    """Gives each submission a dry run, in a confined runner that cannot open a GPU, and builds what it asks for."""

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
        inspection = inspect_source(submission)
        load = Load.of(submission, inspection.referenced, settings.sizes)
        dry_run = DryRun(load, self._arch or DEFAULT_ARCH, settings.precision)
        triton_key = self._triton_key(dry_run) if "triton" in inspection.imports else ""
        triton_cache = Cache(self._cache_dir).get_bytes(triton_key) if triton_key else b""
        if triton_cache is None:
            dry_run = replace(dry_run, with_triton=True)
        elif triton_cache and not inspection.may_build:
            return Prebuilt(triton_cache=triton_cache)
        failure: Fault | None = None
        imported = False
        with Runner(self._spawner, runner_request(None, settings, SandboxPolicy(hidden=self._hidden))) as runner:
            runner.accepts_cuda = True
            try:
                builder = self.builder(settings)
                builder.load_ahead()  # while the fork server may still be importing torch
                runner.ask(Ping(), Ack)
                runner.allow(min(settings.timeout, _DRY_RUN_S), builder, settings.build_timeout)
                runner.doing = "importing"
                runner.ask(dry_run, Ack)
                imported = True
                runner.renew()
                _await_forward(runner, settings.timeout)
            except _SlowCompile as slow:
                runner.close()
                failure = slow
            except Fault as fault:
                failure = faults.classify(fault, submission, inspection.imports, runner.builds, gpu=False)
            if triton_cache is None and imported and not runner.closed:
                triton_cache = self._take_triton_cache(runner, triton_key)
        prebuilt = _prebuilt(submission, runner, failure, imported, inspection.build_calls)
        return replace(prebuilt, triton_cache=triton_cache or b"")

    def export(self, prebuilt: Prebuilt, settings: Settings) -> tuple[bytes, ...]:
        """Its builds packed, for a judge on another machine."""
        packed_builds = []
        for build in prebuilt.builds:
            if build.key and build.status in ("built", "failed"):
                with contextlib.suppress(KeyError):  # a failure that may depend on the machine is not cached
                    packed_builds.append(self.builder(settings).export_build(build.key))
        return tuple(packed_builds)

    def _triton_key(self, dry_run: DryRun) -> str:
        """Empty where there is no GPU to compile for, or no Triton."""
        version = self._arch and package_version("triton")
        return digest("triton", version, dry_run) if version else ""

    def _take_triton_cache(self, runner: Runner, key: str) -> bytes:
        """Also after a failure, which may have come from the want of real tensors."""
        packed = b""
        with contextlib.suppress(Fault, OSError):
            runner.renew()
            packed = runner.ask(PackTritonCache(), TritonCache).packed
            Cache(self._cache_dir).put_bytes(key, packed)
        return packed


def _await_forward(runner: Runner, timeout: float) -> None:
    """Triton's compiles have a limit of their own."""
    left_s = limit_s = timeout + _EXTRA_COMPILE_S
    while isinstance(runner.wait(Ack, Compiling), Compiling):
        started = time.monotonic()
        if not runner.answers_within(max(left_s, 0)):
            fact = f"Triton was still compiling its kernels after {limit_s:g} s, which is more than --timeout"
            raise _SlowCompile(Status.TIMEOUT, f"{fact}. Has it a long tl.static_range, or too many configs?")
        left_s -= time.monotonic() - started
        runner.wait(Ack)


def _prebuilt(
    submission: Submission, runner: Runner, failure: Fault | None, imported: bool, build_calls: int
) -> Prebuilt:
    builds = runner.builds
    state = _state(builds, failure, imported, build_calls)
    if state is DryRunEnd.BUILT and (failure := faults.build_failure(submission, builds)):
        state, failure.reason = DryRunEnd.CAUGHT, f"it caught its own failed build: {failure.reason}"
    elif failure and state is DryRunEnd.STOPPED and (imported or _called_placeholder(failure)):
        failure.reason = f"without a device it does not get as far as its build: {failure.reason}"
    elif failure and _called_placeholder(failure):
        failure.reason = f"its import needs an answer from its extension, so the rest was not checked: {failure.reason}"
    carried_on = state in (DryRunEnd.BUILT, DryRunEnd.CAUGHT)
    return Prebuilt(
        state,
        status=failure.status if failure else Status.OK,
        reason=failure.reason if failure else "",
        detail=failure.detail if failure else "",
        cuda=any(build.request.cuda and not (carried_on and build.outcome.status == "failed") for build in builds),
        builds=tuple({build.outcome.key: replace(build.outcome, log="") for build in builds}.values()),
        log=build_log(builds) + runner.log(),
    )


def _state(builds: Sequence[Build], failure: Fault | None, imported: bool, build_calls: int) -> DryRunEnd:
    if failure is None:
        return DryRunEnd.BUILT
    last = builds[-1].outcome.status if builds else "built"
    build_failed = failure.status is Status.COMPILE_ERROR and bool(builds)
    if last == "timeout" or isinstance(failure, _SlowCompile) or (last == "failed" and build_failed and not imported):
        return DryRunEnd.FAILED_EVERYWHERE
    if imported and not build_failed and (last == "built" or failure.claim):
        # The constructor or `forward` may have failed only for want of real tensors.
        return DryRunEnd.STOPPED if build_calls and not builds else DryRunEnd.BUILT
    if failure.status in (Status.COMPILE_ERROR, Status.TIMEOUT):
        return DryRunEnd.FAILED
    all_asked = len(builds) >= build_calls if _called_placeholder(failure) else failure.status is Status.SKIPPED
    built = any(build.outcome.library for build in builds)
    return DryRunEnd.STOPPED_AFTER_BUILDS if built and all_asked else DryRunEnd.STOPPED


def _called_placeholder(failure: Fault) -> bool:
    """Whether it may have failed only because its extension, which a dry run does not load, answered None."""
    return failure.claim is not None and failure.claim.kind == "called_placeholder"
