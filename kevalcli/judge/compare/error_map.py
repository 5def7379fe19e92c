"""Where an output is wrong: a small picture in text, and the patterns that name a bug."""

import math

import torch

_ROWS, _COLUMNS = 8, 64
_LEAST_SIZE = 16
_LONGEST_PERIOD = 1024
_LEAST_FOR_A_PATTERN = 4


class ErrorMap:
    """The last dimension runs across, and all the others down."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        sizes = [size for size in shape if size > 1] or [1]
        self._height, self._width = math.prod(sizes[:-1]), sizes[-1]
        self._down, self._across = math.ceil(self._height / _ROWS), math.ceil(self._width / _COLUMNS)
        self._rows, self._columns = math.ceil(self._height / self._down), math.ceil(self._width / self._across)
        self._counts = torch.zeros(self._rows * self._columns, dtype=torch.int64, device="cpu")
        self._shape = shape
        self._extents = [(size, -1) for size in shape]
        """For each dimension, the least and the greatest index of a wrong element."""
        self._phases = torch.zeros(_LONGEST_PERIOD, dtype=torch.int64, device="cpu")
        """How many are wrong, by their index in the last dimension."""

    def add(self, wrong: torch.Tensor) -> None:
        """Mark the elements at these flat positions."""
        cells = wrong // self._width // self._down * self._columns + wrong % self._width // self._across
        self._counts += torch.bincount(cells, minlength=len(self._counts)).cpu()
        self._phases += torch.bincount(wrong % self._width % _LONGEST_PERIOD, minlength=_LONGEST_PERIOD).cpu()
        for dim, (least, greatest) in enumerate(self._extents):
            low, high = (wrong // math.prod(self._shape[dim + 1 :]) % self._shape[dim]).aminmax()
            self._extents[dim] = min(least, int(low)), max(greatest, int(high))

    def one_index(self) -> str:
        """The row, column or channel that holds them all, if one does."""
        for dim, (least, greatest) in enumerate(self._extents):
            if least == greatest and self._shape[dim] > 1 and self._phases.sum() >= _LEAST_FOR_A_PATTERN:
                return f"index {least} of dimension {dim}"
        return ""

    def period(self) -> str:
        """Whether one lane of each group differs from the others, as after a shuffle that only lane 0 completes."""
        for length in (2**power for power in range(1, _LONGEST_PERIOD.bit_length())):
            counts, groups = self._phases.view(-1, length).sum(0), self._height * (self._width // length)
            if length > self._width // 2 or groups < _LEAST_FOR_A_PATTERN:
                break
            mostly, never = counts > groups / 2, counts == 0
            for few, word in ((never, "right"), (mostly, "wrong")):
                if (mostly | never).all() and few.sum() == 1:
                    return f"Along the last dimension, only element {int(few.nonzero())} of every {length} is {word}"
        return ""

    def lines(self) -> list[str]:
        marks: set[str] = set()
        lines = [
            f"Its {self._height:,} x {self._width:,} elements, with a mark for each {self._down:,} x {self._across:,} "
            "(# all wrong, + half or more, - some, . none):"
        ]
        for row, counts in enumerate(self._counts.view(self._rows, -1).tolist()):
            height = min(self._down, self._height - row * self._down)
            sizes = (height * min(self._across, self._width - at) for at in range(0, self._width, self._across))
            marks.update(drawn := "".join(map(_mark, counts, sizes)))
            lines.append(f"  {row * self._down:>{len(str(self._height))}} {drawn}")
        return lines if len(marks) > 1 and self._height * self._width >= _LEAST_SIZE else []


def _mark(wrong: int, size: int) -> str:
    return "#" if wrong == size else "+" if 2 * wrong >= size else "-" if wrong else "."
