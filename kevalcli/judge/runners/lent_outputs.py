"""Read a runner's outputs where they lie, so that no copy falls into a timed call."""

import os

import torch

from kevalcli.core.status import Status
from kevalcli.device.base import Shared
from kevalcli.device.latch import Copy
from kevalcli.device.lending import LentMemory
from kevalcli.device.out_of_memory import is_out_of_memory
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.handle import Runner
from kevalcli.ipc.messages import Lend, Located
from kevalcli.ipc.wire import MAX_FDS
from kevalcli.judge.runners.exchange import place_of


class LentOutputs:
    """Where a runner says that each call's outputs will be. If they are not, they read as wrong."""

    def __init__(self, runner: Runner, located: Located, shared: Shared, room: int) -> None:
        self.leaves, self.shared, self.room = located.leaves, shared, room
        self._pieces: LentMemory | None = None
        try:
            self._map(runner, located.pieces)
            places = [place_of(leaf, room) for leaf in self.leaves if leaf.dtype]
            self._sources = [
                (place, self._view(start, place.stop - place.start))
                for place, start in zip(places, located.starts, strict=True)
            ]
        except (Fault, RuntimeError, ValueError) as error:
            passes_on = isinstance(error, Fault) or is_out_of_memory(error)
            self.close()
            if passes_on:
                raise
            raise Fault(Status.CRASHED, f"its process lent keval memory that cannot be read ({error})") from None

    def copies_into(self, kept: torch.Tensor) -> list[Copy]:
        return [(kept[place], source) for place, source in self._sources if source.numel()]

    def close(self) -> None:
        if self._pieces:
            self._pieces.close()
        self._pieces = None

    def _map(self, runner: Runner, sizes: list[int]) -> None:
        self._pieces = pieces = LentMemory(sizes) if sizes else None
        for first in range(0, len(sizes), MAX_FDS) if pieces else ():
            count = min(MAX_FDS, len(sizes) - first)
            fds = runner.ask_for_fds(Lend(first, count))
            try:
                for _, fd in zip(range(count), fds, strict=True):
                    pieces.add(fd)  # type: ignore[union-attr]
            finally:
                for fd in fds:
                    os.close(fd)

    def _view(self, start: int, size: int) -> torch.Tensor:
        if start + size <= self.shared.size:
            return self.shared.view(start, size)
        start -= self.shared.size
        if self._pieces is None or start < 0 or start + size > self._pieces.size:
            raise ValueError("an output lies outside it")
        return self._pieces.view(start, size)
