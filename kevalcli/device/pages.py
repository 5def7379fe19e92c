"""Host memory that two processes map."""

import fcntl
import mmap
import os

import torch

from kevalcli.device.base import Shared


class SharedPages(Shared):
    def __init__(self, size: int, fd: int | None = None) -> None:
        if fd is None:
            fd = os.memfd_create("keval-exchange", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
            os.ftruncate(fd, size)
            # Unsealed, a runner could shrink it and end the judge with SIGBUS.
            fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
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
