"""How far rounding alone moves each element of an output, learnt from other runs of the reference."""

import math
from collections.abc import Iterator

import torch

from kevalcli.judge.compare.dtypes import shape_of
from kevalcli.judge.compare.tensors import Difference, Tolerance, chunks, difference, errors

_OF_ITS_OWN = 16
"""An element may be off by this many times the most that it moved. A few runs give only a rough idea of that."""
_OF_THE_MOST = 3
"""And by no more than this many times what any element moved beyond its relative tolerance."""
_OF_THE_SUM_AFTER_ONE_RUN, _OF_THE_SUM, _BY_CHANCE = 2, 1.25, 3
"""All errors together may be this many times all moves, plus that many standard errors."""
_FAR_OFF, _MOST_GROWTH = 2, 4
"""Tolerances off, and how far further runs could raise the largest move."""
_ROUNDING_SHARE = 0.05
"""Of an element's size. A larger move is a jump, such as another expert or another sign, and would excuse anything."""


class Spread:
    """Of one output, around `centre`, the best answer that is known."""

    def __init__(self, got: torch.Tensor, centre: torch.Tensor, allowed: Tolerance, chunk: int) -> None:
        self._got, self._centre, self._allowed, self._chunk = got, centre, allowed, chunk
        self._size = math.prod(shape_of(got))
        self._dtype = torch.float64 if got.dtype.itemsize >= 8 else torch.float32
        self._noise: torch.Tensor | None = None
        self._steps: torch.Tensor | None = None
        self._runs = 0
        self._most = self._most_beyond = 0.0

    def add_noise(self, one: torch.Tensor, other: torch.Tensor, typical: float) -> None:
        """Two runs that differ by rounding errors, which come out differently each time."""
        self._noise = self._zeros() if self._noise is None else self._noise
        self._runs += 1
        for noise, moved, size in self._moves(self._noise, one, other):
            moved = moved.nan_to_num_(posinf=0).clamp_(max=(size + typical) * _ROUNDING_SHARE)
            noise.clamp_(min=moved)
            self._most = max(self._most, float(moved.max()))
            self._most_beyond = max(self._most_beyond, float((moved - size * self._allowed.rtol).max()))

    def add_steps(self, run: torch.Tensor, unless: torch.Tensor | None = None) -> None:
        """A run that rounded some values to the next code. Elements in which `unless` moved too are left out."""
        self._steps = self._zeros() if self._steps is None else self._steps
        spared = None if unless is None else self._moves(self._steps, unless, self._centre)
        for steps, moved, _ in self._moves(self._steps, run, self._centre):
            if spared is not None:
                moved.masked_fill_(next(spared)[1] > 0, 0)
            steps.clamp_(min=moved.nan_to_num_(posinf=0))

    def difference(self, by_element: bool = True, slack: float = 1) -> Difference:
        """Of the output from the centre, beyond the spread. Noise from a single run says nothing `by_element`."""
        extra = self._steps
        if self._noise is not None:
            most = _OF_THE_MOST * slack * self._most_beyond
            extra = (self._noise * _OF_ITS_OWN * slack).clamp_(min=0 if by_element else most, max=most)
            extra = extra if self._steps is None else extra.add_(self._steps)
        return difference(self._got, self._centre, self._allowed, self._chunk, extra)

    def beyond_steps(self, other: torch.Tensor) -> Difference:
        """Another run's difference from the centre."""
        return difference(other.to(self._got.device), self._centre, self._allowed, self._chunk, self._steps)

    def is_typical(self, slack: float = 1) -> bool:
        """Whether it is on average no further off than the noise. A wrong gain is, though no element stands out."""
        if self._noise is None:
            return True
        own = theirs = 0.0
        offset = 0
        for noise, error, size in self._moves(self._noise, self._got, self._centre):
            if self._steps is not None:
                error.masked_fill_(self._steps[offset : offset + len(error)] > 0, 0)
            offset += len(error)
            unit = (size * self._allowed.rtol).add_(self._allowed.atol).add_(noise).clamp_(min=1e-37)
            own, theirs = own + float((error / unit).sum()), theirs + float((noise / unit).sum())
        chance = _BY_CHANCE / math.sqrt(self._size)
        return own <= slack * ((_OF_THE_SUM_AFTER_ONE_RUN if self._runs == 1 else _OF_THE_SUM) + chance) * theirs

    def is_hopeless(self, found: Difference) -> bool:
        """Whether no further run could explain so large an error."""
        reach = _MOST_GROWTH * _OF_ITS_OWN * self._most
        return found.worst > _FAR_OFF and found.max_abs > reach and self._steps is None

    def _zeros(self) -> torch.Tensor:
        return torch.zeros(self._size, dtype=self._dtype, device=self._got.device)

    def _moves(
        self, kept: torch.Tensor, one: torch.Tensor, other: torch.Tensor
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
        offset = 0
        for left, right in chunks((one.to(kept.device), other.to(kept.device)), self._chunk):
            moved, _, size = errors(left, right, Tolerance(0, 0))
            yield kept[offset : offset + len(moved)], moved.to(self._dtype), size.to(self._dtype)
            offset += len(moved)
