"""Host memory that two processes map."""

import mmap
import os

import torch

from kevalcli.device.base import Shared
from kevalcli.sandbox import libc


class SharedPages(Shared):
    def __init__(self, size: int, fd: int | None = None) -> None:
        if fd is None:
            fd = libc.memfd_create("keval-exchange")
            os.ftruncate(fd, size)
            # Unsealed, a runner could shrink it and end the judge with SIGBUS.
            libc.seal_size(fd)
        self.fd, self.size = fd, size
        self._pages = mmap.mmap(fd, size, flags=mmap.MAP_SHARED | mmap.MAP_POPULATE)
        self.address = self.view(0, 1).data_ptr()

    def view(self, offset: int, size: int) -> torch.Tensor:
        if not size:
            return torch.empty(0, dtype=torch.uint8)
        return torch.frombuffer(self._pages, dtype=torch.uint8, offset=offset, count=size)

    def close(self) -> None:
        os.close(self.fd)
        del self._pages  # unmapped with its last view
