"""A model in a runner, as the judge drives it: a submission, or the reference for its own timing."""

from collections.abc import Callable, Sequence

from typing_extensions import Self

from kevalcli.core.status import Status
from kevalcli.ipc.convention import Fingerprint
from kevalcli.ipc.handle import Build, Fault, Runner
from kevalcli.ipc.messages import Constructed, Done, Load
from kevalcli.ipc.tensors import Value, aligned, dense_bytes
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.runners.exchange import Exchange, Round
from kevalcli.judge.runners.memory import MemoryBudget

_SHORT_MESSAGE_BYTES = 16 << 10


class RemoteModel:
    """One runner and one import serve every workload. Another runner starts only once that one is lost."""

    runner: Runner
    reference: Reference
    """What the present instance is constructed as, and compared with."""
    facts: ProblemFacts

    def __init__(self, new_runner: Callable[[], Runner], load: Load, memory: MemoryBudget) -> None:
        self.memory, self.device = memory, memory.device
        self.weights: list[Fingerprint] = []
        self.eval_mode = self.ran_short = self.imported = False
        self.calls = 0
        self.last_ms = 0.0
        """The latest call's time, to size the next step by. It is the judge's own figure."""
        self.runners: list[Runner] = []
        self._new_runner, self._load = new_runner, load
        self._importing = self._used = False
        self._instance: Reference | None = None
        self._posted: Reference | None = None

    @property
    def builds(self) -> list[Build]:
        return [build for runner in self.runners for build in runner.builds]

    @property
    def alive(self) -> bool:
        return bool(self.runners) and not self.runner.closed

    def holds(self, reference: Reference) -> bool:
        return self.alive and self._instance is reference

    def start(self, reference: Reference | None = None) -> None:
        """Have a runner import the model and, if there is a `reference`, construct it, while the judge works on."""
        construction = reference.construction() if reference else None
        if not self.alive:
            self.close()
            self.runner = self._new_runner()
            self.runners.append(self.runner)
            self._exchange = Exchange(self.memory, self.runner)
            self._importing, self._used = True, False
            self.runner.stage = "importing"
            self.runner.post(self._load)
            # A long message would block until the import ends, which may be waiting for a build from this side.
            if construction and len(construction.arguments or b"") < _SHORT_MESSAGE_BYTES:
                self.runner.post(construction)
                self._posted = reference

    def await_import(self) -> None:
        self.start()
        if self._importing:
            try:
                self.runner.wait(Done)
            except Fault:
                self.close()
                raise
            self._importing, self.imported = False, True

    def construct(self, reference: Reference, facts: ProblemFacts) -> None:
        """Replace the runner's instance with one that is constructed as `reference` is."""
        self.await_import()
        posted, self._posted, self._instance = self._posted, None, None
        if posted is not None and posted is not reference:
            self.close()
            return self.construct(reference, facts)
        self.runner.stage = "constructing the model"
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
        self.weights, self.eval_mode = constructed.fingerprints, constructed.eval_mode
        self.reference = self._instance = reference
        self.facts, self.calls, self._room = facts, 0, facts.size.outputs
        reference.restart()

    def expect(self, call: Call) -> list[Value]:
        """The expected outputs of the next call."""
        self.reference.follow(call)
        expected = self.reference.expected(call)
        if (size := dense_bytes(expected)) != self.facts.size.outputs and not call.change:
            self._room = max(self._room, 2 * size)  # shapes that depend on the values
        return expected

    def inspect(self, call: Call, expected: Sequence[Value] = ()) -> Round:
        """One call on poisoned memory."""
        sizes = [dense_bytes([value]) for value in expected]
        return self._run([call], max(self._room, sum(sizes)), inspect=True, poison=sizes)

    def fenced(self, call: Call, side: str) -> Round:
        """One call with this side of each tensor beside unmapped memory. It gives no outputs."""
        return self._run([call], self._room, inspect=True, fence=side)

    def time(self, calls: Sequence[Call]) -> Round:
        for call in calls:
            self.reference.follow(call)
        return self._run(calls, self._room)

    def most_calls_a_round(self) -> int:
        return max(1, self.device.round_bytes // max(1, self.facts.size.inputs + aligned(self._room)))

    def recover(self, fault: Fault) -> None:
        """After a fault, keep the runner only if it just raised an exception, and its device still works."""
        judges_own = fault.claim is None and fault.status in (Status.INCORRECT, Status.PROBLEM_ERROR)
        if self._posted or not (judges_own or (fault.claim and fault.claim.kind not in ("device_fault", "memory"))):
            self.close()

    def release_unless(self, key: str) -> None:
        if self._instance is not None and self._instance.key != key:
            self.release()

    def release(self) -> None:
        """Let go of the reference, so that its weights can leave the device."""
        self._instance = None
        vars(self).pop("reference", None)

    def close(self) -> None:
        self._posted = None
        if self.runners:
            self.runner.close()
            self._exchange.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, calls: Sequence[Call], room: int, **options: object) -> Round:
        batch = ((call.random_seed, self.reference.draw(call)) for call in calls)
        done = self._exchange.run(batch, room, self.facts.tight, convention=self.reference.convention, **options)
        self.calls += len(calls)
        self.ran_short |= done.ran.ran_short
        self.last_ms = done.waiting_ms / len(calls)
        return done
