"""The driver's side: a judge is an actor that holds its device, and a build is a task that holds a CPU."""

import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kevalcli.core.errors import KevalError
from kevalcli.core.machine import Machine
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.core.version import __version__
from kevalcli.engine.cluster import worker
from kevalcli.engine.cluster.connection import connected
from kevalcli.engine.cluster.plan import Placement, Plan, plan
from kevalcli.engine.judges import DeviceLost, Died
from kevalcli.engine.workers import Judge
from kevalcli.judge.protocol import Judged, MeasureAhead, MeasuredAhead, Prebuilt, Task
from kevalcli.store.environment import environment, joined, unlike

_PLACEMENT_S = 900
"""How long Ray may take to find a judge a place, as an autoscaler does when it replaces a node."""
_STRAGGLERS_S = 30
_POLL_S = 0.25
_OWN_WORKERS = {"env_vars": {"KEVAL_RAY_WORKER": "1"}}
"""Ray shares a worker only among tasks of one environment, so this keeps a caller's own tasks out of keval's."""

_Actor: Any = ray.remote(worker.JudgeActor)
_build: Any = ray.remote(worker.build)


@contextlib.contextmanager
def open_cluster(
    address: str, settings: Settings, hidden: Sequence[Path], note: Callable[[str], None]
) -> Iterator["RayWorkers"]:
    with connected(address), contextlib.ExitStack() as stack:
        wanted = plan(ray.nodes(), settings)
        actors = []
        for placement in wanted.placements:
            actors.append(_actor(wanted, placement, settings))
            stack.callback(_kill, actors[-1])
        yield RayWorkers(wanted, actors, hidden, note)


class RayWorkers:
    def __init__(
        self, wanted: Plan, actors: Sequence[Any], hidden: Sequence[Path], note: Callable[[str], None]
    ) -> None:
        self._found = _survey(actors)
        self.machine, self.builders, self.on_gpu = joined(self._found), wanted.builders, wanted.gpu
        if differing := unlike(self._found):
            described = "; ".join(f"{name}: {environment(self.machine)[name]}" for name in differing)
            note(f"The cluster's nodes differ ({described}): compare times only within one kind.")
        folders = os.getcwd(), os.path.dirname(os.path.realpath(sys.argv[0] if sys.argv else ""))
        self._privacy = worker.Privacy(tuple(path.resolve() for path in hidden), folders)
        self._actors, self._closed = actors, threading.Event()
        self._task = _build.options(num_cpus=wanted.build_cpus, runtime_env=_OWN_WORKERS)

    def judges(self) -> Sequence[Judge]:
        return [_RayJudge(f"judge {n}", actor, self, self._privacy) for n, actor in enumerate(self._actors, 1)]

    def build(self, submission: Submission, settings: Settings) -> tuple[Prebuilt, tuple[bytes, ...]]:
        _require_connection()
        call = self._task.remote(self._privacy, submission, settings, self.machine.arch)
        try:
            built: tuple[Prebuilt, tuple[bytes, ...]] = _get(call, self._closed)
        except RayError:  # Ray's retries are spent, and the judge can still build it
            return Prebuilt(), ()
        except DeviceLost:
            ray.cancel(call, force=True)
            raise
        return built

    def close(self) -> None:
        self._closed.set()

    def why_unfit(self, machine: Machine) -> str:
        """Why the run's record would not be true of a judge on this machine."""
        if differing := unlike([self.machine, joined([*self._found, machine])]):
            return f"its {differing[0]}, {environment(machine).get(differing[0])}, is not one that the run began with"
        if lacking := set(machine.sandbox_missing) - set(self.machine.sandbox_missing):
            return f"its node does not offer {' or '.join(sorted(lacking))}"
        return ""


class _RayJudge:
    def __init__(self, label: str, actor: Any, cluster: RayWorkers, privacy: worker.Privacy) -> None:
        self.label, self._actor, self._cluster, self._privacy = label, actor, cluster, privacy
        self._closed = threading.Event()

    def start(self, exclusive: bool = False) -> Died | None:
        _require_connection()
        try:
            call = self._actor.start.options(max_task_retries=-1).remote(self._privacy, exclusive)
            answer: Machine | Died = _get(call, self._closed, _PLACEMENT_S)
        except RayError as error:
            raise DeviceLost(_cause(error)) from None
        if isinstance(answer, Died):
            return answer
        if why_unfit := self._cluster.why_unfit(answer):
            raise DeviceLost(why_unfit)
        return None

    def evaluate(self, task: Task, packed_builds: Sequence[bytes] = ()) -> Judged | Died:
        _require_connection()
        # Ray would retry only on this actor, and so wait for its node to return while other judges are idle.
        try:
            answer: Judged | Died = _get(self._actor.evaluate.remote(self._privacy, task, packed_builds), self._closed)
        except RayTaskError as error:
            raise error.cause from None
        except RayError as error:
            return Died(_cause(error))
        return answer

    def measure_ahead(self, request: MeasureAhead) -> MeasuredAhead | Died:
        """Does nothing: on a cluster, the judge that is idle now is seldom the one that gets the task."""
        return MeasuredAhead()

    def interrupt(self) -> None:
        if ray.is_initialized():
            ray.kill(self._actor, no_restart=False)

    def close(self) -> None:
        self._closed.set()

    def join(self) -> None:
        _kill(self._actor)


def _actor(wanted: Plan, placement: Placement, settings: Settings) -> Any:
    return _Actor.options(
        num_cpus=wanted.judge_cpus,
        num_gpus=int(wanted.gpu),
        max_restarts=-1,
        scheduling_strategy=NodeAffinitySchedulingStrategy(placement.node, soft=False) if placement.node else "DEFAULT",
        runtime_env=_OWN_WORKERS,
    ).remote(wanted.gpu, placement.slot, settings.cpu_slots)


def _survey(actors: Sequence[Any]) -> list[Machine]:
    """The machines of the judges that have a place. On a busy cluster the others join as they get one."""
    waiting = [actor.machine.remote() for actor in actors]
    found: list[Machine] = []
    cause = f"Ray found no free device in {_PLACEMENT_S} s"
    deadline = time.monotonic() + _PLACEMENT_S
    while waiting and time.monotonic() < deadline:
        done, waiting = ray.wait(waiting, timeout=_POLL_S)
        try:
            found += ray.get(done)
        except RayError as error:
            cause = _cause(error)
        if found:
            deadline = min(deadline, time.monotonic() + _STRAGGLERS_S)
    if not found:
        raise KevalError(f"no judge could start on the cluster, each of whose nodes needs kevalcli and torch: {cause}")
    if other := {machine.versions["keval"] for machine in found} - {__version__}:
        raise KevalError(f"a node has keval {min(other)}, and this machine {__version__}. Install one version on all")
    return sorted(found, key=lambda machine: machine.device)


def _get(call: Any, closed: threading.Event, patience: float = math.inf) -> Any:
    deadline = time.monotonic() + patience
    while not closed.is_set():
        _require_connection()
        if ray.wait([call], timeout=_POLL_S)[0]:
            return ray.get(call)
        if time.monotonic() > deadline:
            raise DeviceLost(f"Ray found no place for a judge in {patience:g} s")
    raise DeviceLost("keval is shutting down")


def _require_connection() -> None:
    """Any call to Ray after the caller has shut it down would start a new cluster."""
    if not ray.is_initialized():
        raise KevalError("the connection to Ray was shut down. Close the evaluator before `ray.shutdown()`")


def _kill(actor: Any) -> None:
    if ray.is_initialized():
        ray.kill(actor)


def _cause(error: RayError) -> str:
    if isinstance(error, RayTaskError):
        return str(error.cause)[:400]
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1 if isinstance(error, RayActorError) else 0].strip()[:400]
