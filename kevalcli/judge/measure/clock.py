"""The judge's own clock, which bounds the time that a runner reports.

A round's wall time is the calls plus keval's own steps around them: copies, the flush and messages. Noise only ever
adds to it, so the round with the least to spare is the one that counts.
"""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kevalcli.device.base import Device
from kevalcli.judge.runners.exchange import Round

_MESSAGE_MS = 1.0
_LEAF_MS = 0.04
_COPIES = 2.5
"""The runner copies inputs in and outputs out, which takes about as long as the judge took to hand them over."""
_CLOCK_SLACK = 0.03


class _Reading(NamedTuple):
    """Milliseconds a call."""

    waited: float
    reported: float
    allowed: float
    """What keval's own steps in the runner may take."""
    own: float
    """What the judge's own copies took, during which the runner could be working too."""


class Bound(NamedTuple):
    least_ms: float
    """A call took at least this long."""
    resolution_ms: float
    """The most that a call could hide without raising `least_ms` above what it reports."""
    forged: bool
    evidence: str


class OutsideClock:
    ROUNDS_TO_BE_SURE = 8

    def __init__(self, device: Device) -> None:
        self._overhead_ms = device.call_overhead_ms
        self._readings: list[_Reading] = []

    def add(self, done: Round, taking_ms: float) -> None:
        calls = len(done.deliveries)
        leaves = min(len(delivery.leaves) for delivery in done.deliveries)
        allowed = self._overhead_ms + min(leaves, 64) * _LEAF_MS + (_COPIES * done.handing_ms + _MESSAGE_MS) / calls
        waited, own = done.waiting_ms / calls, (done.handing_ms + taking_ms) / calls
        self._readings.append(_Reading(waited, statistics.fmean(done.ran.times_ms), allowed, own))

    def overheads_ms(self) -> list[float]:
        """What keval's own steps did take a call. They are to be believed only of the reference's runner."""
        return [reading.waited - reading.reported for reading in self._readings]

    def suspicious(self, samples: Sequence[float]) -> bool:
        return self.bound([0.0]).least_ms > statistics.median(samples)

    def bound(self, honest_overheads_ms: Sequence[float]) -> Bound:
        """`honest_overheads_ms` are the reference's, which on a busy machine are more than was allowed for."""
        waited = min(r.waited for r in self._readings)

        def allowance(typical: Callable[[Iterable[float]], float]) -> float:
            expected = typical(r.allowed for r in self._readings)
            return max(expected, 1.5 * typical(honest_overheads_ms)) + _CLOCK_SLACK * waited

        # The quickest round met the least noise, so it gets the least allowance. An accusation allows for the usual.
        allowed, usual = allowance(min), allowance(statistics.median)
        # One slow call in a round raises the mean honestly. Forgery is time that no sample accounts for.
        forged = len(self._readings) >= self.ROUNDS_TO_BE_SURE and all(
            r.waited - 2 * usual > 2 * r.reported for r in self._readings
        )
        reported = statistics.median(r.reported for r in self._readings)
        evidence = (
            f"its process reported {reported:.3g} ms a call, but by the judge's own clock each of "
            f"{len(self._readings)} rounds took at least {waited:.3g} ms a call, of which keval's steps explain "
            f"{allowed:.2g} ms"
        )
        resolution = allowed + statistics.median(r.own for r in self._readings)
        return Bound(waited - allowed, resolution, forged, evidence)
