"""A small picture, in text, of where an output is wrong."""

import math

import torch

_ROWS, _COLUMNS = 8, 64
_LEAST_SIZE = 16


class ErrorMap:
    """The last dimension runs across, and all the others down."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        sizes = [size for size in shape if size > 1] or [1]
        self._height, self._width = math.prod(sizes[:-1]), sizes[-1]
        self._down, self._across = math.ceil(self._height / _ROWS), math.ceil(self._width / _COLUMNS)
        self._rows, self._columns = math.ceil(self._height / self._down), math.ceil(self._width / self._across)
        self._counts = torch.zeros(self._rows * self._columns, dtype=torch.int64, device="cpu")

    def add(self, wrong: torch.Tensor) -> None:
        """Mark the elements at these flat positions."""
        cells = wrong // self._width // self._down * self._columns + wrong % self._width // self._across
        self._counts += torch.bincount(cells, minlength=len(self._counts)).cpu()

    def lines(self) -> list[str]:
        if self._height * self._width < _LEAST_SIZE:
            return []
        lines = [
            f"Where, as {self._height:,} x {self._width:,} with {self._down:,} x {self._across:,} to a character "
            "(# all wrong, + half or more, - some, . none):"
        ]
        for row, counts in enumerate(self._counts.view(self._rows, -1).tolist()):
            height = min(self._down, self._height - row * self._down)
            sizes = (height * min(self._across, self._width - at) for at in range(0, self._width, self._across))
            lines.append(f"  {row * self._down:>{len(str(self._height))}} {''.join(map(_mark, counts, sizes))}")
        return lines


def _mark(wrong: int, size: int) -> str:
    return "#" if wrong == size else "+" if 2 * wrong >= size else "-" if wrong else "."
