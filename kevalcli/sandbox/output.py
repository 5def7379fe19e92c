"""Collect what a process prints, in bounded memory."""

import os
import threading


class Output:
    """Drains a pipe on a thread, so that the writer never blocks. Keeps the start and the end of a flood."""

    def __init__(self, fd: int, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0
        self._thread = threading.Thread(target=self._drain, args=(fd,), daemon=True)
        self._thread.start()

    def text(self) -> str:
        """Everything printed. Call it once the writers have ended."""
        self._thread.join(timeout=2)
        cut = self._total - len(self._head) - len(self._tail)
        marker = f"\n[{cut:,} bytes cut]\n".encode() if cut else b""
        return (bytes(self._head) + marker + bytes(self._tail)).decode(errors="replace")

    def _drain(self, fd: int) -> None:
        while chunk := os.read(fd, 1 << 16):
            self._total += len(chunk)
            room = self._half - len(self._head)
            self._head += chunk[:room]
            self._tail += chunk[room:]
            del self._tail[: -self._half]
        os.close(fd)
