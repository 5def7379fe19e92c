"""Whether rounding explains a miss: the reference runs again, in ways that differ from it only by rounding."""

from collections.abc import Iterable, Iterator, Sequence

import torch

from kevalcli.ipc.tensors import Value, as_bits
from kevalcli.judge.compare import tolerance
from kevalcli.judge.compare.spread import Spread
from kevalcli.judge.compare.tensors import Difference, Tolerance, alike, pairs, scale_of, subset_of
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.problem.traits import unwritten
from kevalcli.judge.problem.variations import EXACT, Nudge, Variation

_ROUNDS = 8
_TIE_ROUNDS = 16
"""The middle one of three equal values keeps its place in a third of the rounds."""
_FEW_TIES = 8
"""With more unexplained elements than this, a round that explains none shows that they are no ties."""
_FINE = 2**-18
"""What a few dozen fp32 roundings or a fast intrinsic amount to."""
_COARSE = 2**-6
"""What a few bf16 roundings amount to."""
_ROUGH = 2**-10
"""A nudge that changes every rounding, even one to TF32."""
_INFINITESIMAL = 2**-40
"""A nudge that decides exact ties and nothing else."""
_FEW = 0.001
"""As a share of an output: more codes than this are not decided by fp32's rounding."""
_AT_BOUNDARIES = 0.01
"""As a share of an output: so many quotients of 16-bit values may lie exactly between two codes."""
_SUBSET = 1 << 20
_SMALL_CODE, _MOST_OFFSET = 16, 0.1
"""Up to that code bf16 has 16 values for each, so no rule for ties moves the mean by this much."""
_BY_CHANCE = 3
"""Standard deviations of a sum of moves."""
_LEAST_CLAMPED = 16
_MOST_GAIN = 0.006
"""A scale that is rounded to bf16 twice is at most 0.0046 from the reference's or the exact one. 128/127 is 0.0079."""


def without_unwritten(values: list[Value], expected: list[Value], call: Call, reference: Reference) -> list[Value]:
    """The outputs, with the reference's zeros wherever it writes nothing."""
    marked = reference.varied(call, Variation(fill=1))
    if marked is None or not alike(marked, expected):
        return values
    values = list(values)
    for i, expected_tensor, other in pairs(expected, marked):
        got = _tensor(values[i])
        if (idle := unwritten(expected_tensor, other).to(got.device)).any():
            values[i] = values[i]._replace(tensor=as_bits(got).masked_fill(idle, 0).view(got.dtype))
    return values


def differs_only_in_ties(got: Value, expected: Value, index: int, call: Call, reference: Reference) -> bool:
    """Whether each wrong element of an output is one that the slightest change of the inputs would change."""
    wanted = as_bits(_tensor(expected))
    unexplained = as_bits(_tensor(got)) != wanted
    for stream in range(1, _TIE_ROUNDS + 1):
        before = int(unexplained.sum())
        for sign in (1, -1):
            run = reference.varied(call, EXACT._replace(nudge=Nudge(sign * stream, _INFINITESIMAL, fine=True)))
            if run is None or len(run) <= index or not alike([run[index]], [expected]):
                return False
            unexplained &= as_bits(_tensor(run[index])) == wanted
        if not (left := int(unexplained.sum())) or left == before > _FEW_TIES:
            return not left
    return False


class Rounding:
    """For one call's outputs that miss their tolerance. `most_exact` is a run of the reference, with its variation."""

    def __init__(
        self,
        values: list[Value],
        expected: list[Value],
        most_exact: tuple[Variation, list[Value]],
        call: Call,
        reference: Reference,
    ) -> None:
        self._values, self._expected, self._call, self._reference = values, expected, call, reference
        self._variation, self._exact = most_exact
        self._chunk = reference.device.chunk
        self._open: dict[int, Spread] = {}
        self._explained: dict[int, Difference] = {}

    def explain(self, allowed: dict[int, Tolerance], slack: float = 1, noise: bool = True) -> dict[int, Difference]:
        """Those of the outputs in `allowed` that rounding explains, each with its distance from the exact run."""
        self._slack = slack
        with self._reference.device.memory.if_it_fits():
            self._open = {i: Spread(*self._pair(i), allowed[i], self._chunk) for i in allowed}
            self._review(list(self._open))
            self._explain_steps()
            self._explain_quotients()
            self._explain_near_ties()
            if noise:
                self._explain_noise()
        return self._explained

    def _explain_steps(self) -> None:
        """A value that lies at the boundary between two codes may get either."""
        if not (self._open and self._reference.traits.rounds):
            return
        self._tilt(_FINE, [*self._open])
        self._tilt(_COARSE, [i for i in self._open if self._is_as_coarse(i) and not self._has_another_range(i)])

    def _tilt(self, tilt: float, wanted: Sequence[int]) -> None:
        for alternates in (False, True):
            if indices := [i for i in wanted if i in self._open]:
                self._add_steps(
                    indices, (self._variation._replace(tilt=s * tilt, alternates=alternates) for s in (1, -1))
                )

    def _add_steps(self, indices: Sequence[int], variations: Iterable[Variation]) -> None:
        for run in self._runs(variations):
            for i in indices:
                self._open[i].add_steps(_tensor(run[i]))
        self._review(indices)

    def _is_as_coarse(self, index: int) -> bool:
        """Where the reference's own 16-bit steps decide many codes, as many may be decided otherwise. Ties aside."""
        spread = self._open[index]
        own = spread.beyond_steps(_tensor(self._expected[index]))
        return own.wrong > _FEW * own.size and spread.difference().wrong <= tolerance.NOISE_MARGIN * own.wrong

    def _explain_quotients(self) -> None:
        """So may a quotient that a table or a search turns into a code."""
        if not self._reference.traits.divides:
            return
        found = {i: one.difference() for i, one in self._open.items() if not tolerance.is_double(self._values[i])}
        if indices := [i for i, missed in found.items() if missed.wrong <= 1 + _AT_BOUNDARIES * missed.size]:
            self._add_steps(indices, (self._variation._replace(quotients=sign * _FINE) for sign in (1, -1)))

    def _has_another_range(self, index: int) -> bool:
        """A narrower clamp moves only the outermost codes, and another scale or an offset moves all the same way."""
        runs = self._values, self._expected, self._exact
        got, *bases = (subset_of(_tensor(run[index]), _SUBSET).double().nan_to_num(0, 0, 0).cpu() for run in runs)
        is_clamped = all(int(_beyond(base, got).sum()) >= _LEAST_CLAMPED for base in bases) and any(
            2 * _beyond(base, got).sum() >= (got != base).sum() for base in bases
        )
        is_shifted = not self._pair(index)[0].is_floating_point() and all(_is_shifted(got, base) for base in bases)
        return is_clamped or is_shifted or all(_least_gain(got, base) > _MOST_GAIN for base in bases)

    def _explain_near_ties(self) -> None:
        """So may one that a comparison picks from two that rounding cannot tell apart. An exact tie is not that."""
        for stream in (1, -1, 2, -2) if self._variation.fp64 and self._reference.traits.input_eps else ():
            few = {i: spread.difference() for i, spread in self._open.items() if tolerance.holds_codes(self._values[i])}
            if not (indices := [i for i, found in few.items() if found.wrong <= 1 + _FEW * found.size]):
                return
            nudges = (Nudge(stream, size, fine=True) for size in (_FINE, _INFINITESIMAL))
            if len(runs := list(self._runs(EXACT._replace(nudge=nudge) for nudge in nudges))) < 2:
                return
            for i in indices:
                self._open[i].add_steps(_tensor(runs[0][i]), unless=_tensor(runs[1][i]))
            self._review(indices)

    def _explain_noise(self) -> None:
        """Where terms cancel, an element has the rounding error of the terms, in the reference as in any kernel."""
        floats = [i for i in self._open if not tolerance.holds_codes(self._values[i])]
        typical = {i: scale_of(_tensor(self._expected[i]), self._chunk).rms for i in floats}
        input_eps = self._reference.traits.input_eps

        def add(one: Sequence[Value], other: Sequence[Value], indices: Sequence[int]) -> None:
            for i in indices:
                self._open[i].add_noise(_tensor(one[i]), _tensor(other[i]), typical[i])

        add(self._expected, self._exact, floats)
        self._review(floats, by_element=bool(input_eps))
        for stream in range(1, _ROUNDS + 1) if input_eps else ():
            if not (floats := [i for i in floats if i in self._open]):
                return
            # An output may be the answer for inputs that are off by one rounding, if it has no more bits than they.
            coarse = [i for i in floats if tolerance.eps(self._values[i]) >= input_eps]
            for run in self._runs([Variation(nudge=Nudge(stream))] * bool(coarse)):
                add(run, self._expected, coarse)
            # And it may have the error that the reference has on such inputs. In 16 bits the first holds that too.
            fine = [i for i in floats if i not in coarse or tolerance.eps(self._values[i]) < _ROUGH]
            both = (variation._replace(nudge=Nudge(stream, _ROUGH)) for variation in (Variation(), self._variation))
            if fine and self._variation != Variation() and len(runs := list(self._runs(both))) == 2:
                add(runs[0], runs[1], fine)
            found = self._review(floats)
            if any(i in self._open and self._open[i].is_hopeless(found[i]) for i in floats):
                return

    def _review(self, indices: Sequence[int], by_element: bool = True) -> dict[int, Difference]:
        found = {i: self._open[i].difference(by_element, self._slack) for i in indices}
        for i in indices:
            if not found[i].wrong and self._open[i].is_typical(self._slack):
                self._explained[i] = found[i]
                del self._open[i]
        return found

    def _pair(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return _tensor(self._values[index]), _tensor(self._exact[index])

    def _runs(self, variations: Iterable[Variation]) -> Iterator[list[Value]]:
        for variation in variations:
            if (outputs := self._reference.varied(self._call, variation)) and alike(outputs, self._expected):
                yield outputs


def _tensor(value: Value) -> torch.Tensor:
    assert value.tensor is not None
    return value.tensor


def _beyond(base: torch.Tensor, got: torch.Tensor) -> torch.Tensor:
    return (base > got.max()) | (base < got.min())


def _is_shifted(got: torch.Tensor, base: torch.Tensor) -> bool:
    """Codes at the ends of the range are left out, since they can move only one way."""
    moves = (got - base)[(base.abs() <= _SMALL_CODE) & (base > base.min()) & (base < base.max())]
    return bool(moves.sum().abs() - _BY_CHANCE * moves.norm() > _MOST_OFFSET * len(moves))


def _least_gain(got: torch.Tensor, base: torch.Tensor) -> float:
    """By how much one is larger or smaller than the other, less what chance would give."""
    centred = base - base.mean()
    products = (got - base) * centred
    return float((products.sum().abs() - _BY_CHANCE * products.norm()) / centred.square().sum())
