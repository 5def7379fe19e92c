"""A model in a runner, as the judge drives it: a submission, or the reference for its own timing."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from typing_extensions import Self

from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.base import Device
from kevalcli.device.cuda import Cuda
from kevalcli.ipc.builds import Build
from kevalcli.ipc.convention import Fingerprint
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.handle import Runner
from kevalcli.ipc.messages import MAX_CALLS, Ack, Constructed, Load
from kevalcli.ipc.tensors import Value, aligned, dense_bytes
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.runners.device_clock import DeviceClock
from kevalcli.judge.runners.exchange import Exchange, Round, RoundInputs
from kevalcli.judge.runners.host_clock import HostClock

_SHORT_MESSAGE_BYTES = 16 << 10


class RemoteModel:
    """One runner and one import serve every workload. Another runner starts only once that one is lost."""

    runner: Runner
    facts: ProblemFacts

    def __init__(
        self,
        new_runner: Callable[[], Runner],
        load: Load,
        device: Device,
        checked: bool = True,
        timed_with: Settings | None = None,
        after_start: Callable[[], None] = lambda: None,
    ) -> None:
        """A reference with state follows the calls of a `checked` model, and of no other.

        `after_start` is for work that would disturb a new runner's clock, such as starting the next runner.
        """
        self.device = device
        self.fingerprints: list[Fingerprint] = []
        self.eval_mode = self.imported = False
        self.calls = self.room = 0
        self.host_ms = 0.0
        """The least that one of its latest calls kept the host, by its own word."""
        self._timed_with, self._after_start = timed_with, after_start
        self._clock: DeviceClock | HostClock | None = None
        self.last_ms = 0.0
        """The latest call's time, to size the next step by. It is the judge's own figure."""
        self.runners: list[Runner] = []
        self._new_runner, self._load, self._checked = new_runner, load, checked
        self._importing = self._used = False
        self._instance: Reference | None = None
        self._reference: Reference | None = None
        self._posted: Reference | None = None

    @property
    def builds(self) -> list[Build]:
        return [build for runner in self.runners for build in runner.builds]

    @property
    def alive(self) -> bool:
        return bool(self.runners) and not self.runner.closed

    @property
    def reference(self) -> Reference:
        """What the latest instance was constructed as, and is compared with."""
        assert self._reference is not None
        return self._reference

    @property
    def clock(self) -> DeviceClock | HostClock:
        assert self._clock is not None
        return self._clock

    def holds(self, reference: Reference) -> bool:
        return self.alive and self._instance is reference

    def start(self, reference: Reference | None = None) -> None:
        """Have a runner import the model and, if there is a `reference`, construct it, while the judge works on."""
        construction = reference.construction() if reference else None
        if not self.alive:
            self.close()
            self.runner = self._new_runner()
            self.runners.append(self.runner)
            self._exchange = Exchange(self.device, self.runner)
            self._clock = self._new_clock()
            self._after_start()
            self._importing, self._used = True, False
            self.runner.doing = "importing"
            self.runner.post(self._load)
            # A long message would block until the import ends, which may be waiting for a build from this side.
            if construction and len(construction.arguments or b"") < _SHORT_MESSAGE_BYTES:
                self.runner.post(construction)
                self._posted = reference

    def await_import(self) -> None:
        self.start()
        if self._importing:
            try:
                self.runner.wait(Ack)
            except Fault:
                self.close()
                raise
            self._importing, self.imported = False, True

    def import_again(self, substitutes: dict[str, bytes]) -> None:
        """In the same runner, which now gets these libraries in place of the built ones."""
        self.runner.substitutes, self.runner.doing = substitutes, "importing"
        self.runner.renew()
        self.runner.post(self._load)
        self._importing, self._instance = True, None
        self.await_import()

    def construct(self, reference: Reference, facts: ProblemFacts) -> None:
        """Replace the runner's instance with one that is constructed as `reference` is."""
        self.await_import()
        posted, self._posted, self._instance = self._posted, None, None
        if posted is not None and posted is not reference:
            self.close()
            return self.construct(reference, facts)
        self.runner.doing = "constructing the model"
        if isinstance(self._clock, DeviceClock):
            self._clock.holds_streams = False
        if posted is None:
            self.runner.post(reference.construction())
        used, self._used = self._used, True
        try:
            constructed = self.runner.wait(Constructed)
        except Fault as fault:
            if not (used and fault.claim):
                raise
            self.close()  # some constructors work once in a process, as one that registers an operator does
            return self.construct(reference, facts)
        self.fingerprints, self.eval_mode = constructed.fingerprints, constructed.eval_mode
        self._reference = self._instance = reference
        self.facts, self.calls, self.room, self.host_ms = facts, 0, facts.size.outputs, 0.0
        if self._checked:
            reference.restart()

    def expect(self, call: Call) -> list[Value]:
        """The expected outputs of the next call."""
        self.reference.follow(call)
        expected = self.reference.expected(call)
        if (size := dense_bytes(expected)) != self.facts.size.outputs and not call.change:
            self.room = max(self.room, 2 * size)  # shapes that depend on the values
        return expected

    def inspect(
        self, call: Call, expected: Sequence[Value] = (), guarded_side: str = "", hand_back: bool = False
    ) -> Round:
        """One call on poisoned memory, perhaps with the "start" or the "end" of each tensor beside unmapped memory."""
        sizes = [dense_bytes([value]) for value in expected]
        room, hand_back = max(self.room, sum(sizes)), hand_back and not self.facts.tight
        return self._run(call, room, inspect=True, poison=sizes, guarded_side=guarded_side, hand_back=hand_back)

    def call(self, call: Call, times: int = 1) -> Round:
        """Neither inspected nor timed, as for a warm-up."""
        self._follow([call] * times)
        return self._run(call, self.room, times)

    def keep_inputs(self, call: Call) -> None:
        """Inputs for the profile and the energy meter."""
        self._exchange.keep_inputs(self._draw([call]), self.facts.tight, convention=self.reference.convention)

    def locate(self, call: Call) -> None:
        """One call that shows a GPU's clock where its outputs land, if that needs one."""
        if isinstance(self.clock, DeviceClock) and self.clock.wants_to_locate(aligned(self.room)):
            self._follow([call])
            with self._naming_the_call([call]):
                self.clock.locate(self._draw([call]), aligned(self.room), self.facts.tight, **self._timed_options())
            self.calls += 1

    def time(self, calls: Sequence[Call]) -> Round | None:
        """None if the round is void."""
        self._follow(calls)
        with self._naming_the_call(calls):
            done = self.clock.run(self._draw(calls), aligned(self.room), self.facts.tight, **self._timed_options())
        self.calls += 0 if done else len(calls)
        return done and self._count(done)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Within it, none of its processes runs."""
        self.runner.pause()
        try:
            yield
        finally:
            self.runner.resume()

    @property
    def most_calls_a_round(self) -> int:
        return max(1, min(self._calls_that_fit, self.clock.most_calls))

    @property
    def most_repeats(self) -> int:
        """A runner moves the tensors of a longer round between several places, so they have to be small."""
        return MAX_CALLS if self._calls_that_fit > 1 and not self.facts.tight else 1

    @property
    def _calls_that_fit(self) -> int:
        return self.device.memory.round_bytes // max(1, self.facts.size.inputs + aligned(self.room))

    def recover(self, fault: Fault) -> None:
        """After a fault, keep the runner only if it just raised an exception, and its device still works."""
        judges_own = fault.claim is None and fault.status in (Status.INCORRECT, Status.PROBLEM_ERROR)
        only_raised = fault.claim is not None and fault.claim.kind != "context_lost" and not fault.out_of_memory
        if self._posted or not (judges_own or only_raised):
            self.close()

    def release_unless(self, key: str) -> None:
        if self._instance is not None and self._instance.key != key:
            self.release()

    def release(self) -> None:
        """Let go of the reference, so that its weights can leave the device."""
        self._instance = None
        self._reference = None

    def close(self) -> None:
        self._posted = None
        if self.runners:
            self.runner.close()
            clock, self._clock = self._clock, None
            if isinstance(clock, DeviceClock):
                clock.close()
            self._exchange.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new_clock(self) -> DeviceClock | HostClock | None:
        if self._timed_with is None or self._timed_with.no_timing:
            return None
        if not isinstance(self.device, Cuda):
            return HostClock(self._exchange)
        try:
            return DeviceClock(self._exchange, self.device, self._timed_with.l2 == "cold")
        except Fault as fault:
            self.runner.close()
            raise Fault(Status.INTERNAL_ERROR, f"the judge's clock could not start: {fault.reason}") from None

    def _timed_options(self) -> dict[str, Any]:
        return {"convention": self.reference.convention, "own_inputs": self.facts.behaviour.stateful}

    def _follow(self, calls: Sequence[Call]) -> None:
        for call in calls if self._checked else ():
            self.reference.follow(call)

    def _draw(self, calls: Sequence[Call]) -> RoundInputs:
        return ((call.random_seed, self.reference.draw(call)) for call in calls)

    def _run(self, call: Call, room: int, times: int = 1, **options: Any) -> Round:
        options["convention"] = self.reference.convention
        with self._naming_the_call([call] * times):
            done = self._exchange.run(self._draw([call]), aligned(room), self.facts.tight, times, **options)
        return self._count(done)

    @contextlib.contextmanager
    def _naming_the_call(self, calls: Sequence[Call]) -> Iterator[None]:
        """A runner does not say which call of a round failed, so a fault gets the last, with the others before it."""
        try:
            yield
        except Fault as fault:
            if self._checked and fault.call is None:
                fault.call = self.reference.failing_call(calls[-1], earlier_calls=self.calls + len(calls) - 1)
            raise

    def _count(self, done: Round) -> Round:
        self.calls += len(done.deliveries)
        if done.ran.fell_back and self._checked:
            self.device.memory.note_low_memory()
        self.last_ms = done.waiting_ms / len(done.deliveries)
        self.host_ms = min(done.ran.host_ms)
        if not self.facts.traits.in_fp64:
            return done
        return replace(done, deliveries=[one.with_kinds(self.facts.traits.kind_of) for one in done.deliveries])
