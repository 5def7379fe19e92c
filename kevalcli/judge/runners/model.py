"""A model in a runner, as the judge drives it: a submission, or the reference for its own timing."""

from collections.abc import Sequence
from typing import Self

from kevalcli.ipc.handle import Runner
from kevalcli.ipc.messages import Constructed, Fingerprint
from kevalcli.ipc.tensors import Value, aligned, dense_bytes
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.runners.exchange import Exchange, Round


class RemoteModel:
    def __init__(self, runner: Runner, reference: Reference, study: ProblemFacts) -> None:
        self.runner, self.reference, self.study, self.device = runner, reference, study, reference.device
        self.weights: list[Fingerprint] = []
        self.eval_mode = self.starved = False
        self.calls = 0
        self.last_ms = 0.0
        """The latest call's time, to size the next step by. It is the judge's own figure."""
        self._exchange = Exchange(self.device, runner)
        self._room = study.output_bytes

    def construct(self, reference: Reference) -> None:
        """Replace the runner's instance with one that is constructed as `reference` is."""
        self.runner.post(reference.construction())
        self.constructed(reference)

    def constructed(self, reference: Reference) -> None:
        self.runner.stage = "constructing the model"
        constructed = self.runner.wait(Constructed)
        self.weights, self.eval_mode = constructed.fingerprints, constructed.eval_mode
        self.reference, self.calls = reference, 0
        reference.restart()

    def expect(self, call: Call) -> list[Value]:
        """The expected outputs of the next call."""
        self.reference.follow(call)
        expected = self.reference.expected(call)
        if (size := dense_bytes(expected)) != self.study.output_bytes and not call.change:
            self._room = max(self._room, 2 * size)  # shapes that depend on the values
        return expected

    def inspect(self, call: Call, expected: Sequence[Value] = ()) -> Round:
        """One call on poisoned memory."""
        sizes = [dense_bytes([value]) for value in expected]
        return self._run([call], max(self._room, sum(sizes)), inspect=True, poison=sizes)

    def time(self, calls: Sequence[Call]) -> Round:
        for call in calls:
            self.reference.follow(call)
        return self._run(calls, self._room)

    def most_calls_a_round(self) -> int:
        return max(1, self.device.round_bytes // max(1, self.study.input_bytes + aligned(self._room)))

    def close(self) -> None:
        self.runner.close()
        self._exchange.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, calls: Sequence[Call], room: int, **options: object) -> Round:
        batch = ((call.random_seed, self.reference.draw(call)) for call in calls)
        done = self._exchange.run(batch, room, self.study.low_memory, **options)
        self.calls += len(calls)
        self.starved |= done.ran.starved
        self.last_ms = done.waiting_ms / len(calls)
        return done
