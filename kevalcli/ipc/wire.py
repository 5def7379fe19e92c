"""Typed, size-limited messages over a stream socket. Nothing that arrives is ever unpickled."""

import socket
import struct
import time
from collections.abc import Sequence
from typing import Any

import msgspec

MAX_MESSAGE_BYTES = 16 << 20
MAX_FDS = 200
"""With one message. The kernel takes 253."""
_HEADER = struct.Struct("!I")


class WireError(Exception):
    """The peer sent something that is not a message."""


class Channel:
    """Raises `EOFError` once the peer is gone, and `TimeoutError` when a wait runs out."""

    def __init__(self, sock: socket.socket, incoming: Any, *, trusted: bool = False) -> None:
        """From a `trusted` peer, messages may be of any size and may bring a descriptor."""
        self.socket = sock
        self.received_fds: list[int] = []
        self._trusted = trusted
        self.fds_wanted = 0
        """How many descriptors to take from a peer that is not trusted."""
        self._encode = msgspec.msgpack.Encoder().encode
        self._decode = msgspec.msgpack.Decoder(incoming).decode

    def send(self, message: object, fds: Sequence[int] = (), timeout: float | None = None) -> None:
        body = self._encode(message)
        data = _HEADER.pack(len(body)) + body
        self._wait_at_most(timeout)
        try:
            sent = socket.send_fds(self.socket, [data[:1]], fds) if fds else 0
            self.socket.sendall(data[sent:])
        except ConnectionError as error:
            raise EOFError from error

    def receive(self, timeout: float | None = None) -> Any:
        deadline = None if timeout is None else time.monotonic() + timeout
        (size,) = _HEADER.unpack(self._read(_HEADER.size, deadline))
        if size > MAX_MESSAGE_BYTES and not self._trusted:
            raise WireError(f"a message of {size:,} bytes, where the limit is {MAX_MESSAGE_BYTES:,}")
        try:
            return self._decode(self._read(size, deadline))
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise WireError(f"a malformed message ({str(error)[:200]})") from None

    def close(self) -> None:
        self.socket.close()

    def _read(self, size: int, deadline: float | None) -> bytearray:
        data = bytearray()
        while len(data) < size:
            self._wait_at_most(None if deadline is None else deadline - time.monotonic())
            want = min(size - len(data), 1 << 20)
            try:
                if most := self._trusted or max(0, self.fds_wanted - len(self.received_fds)):
                    chunk, fds, _, _ = socket.recv_fds(self.socket, want, most)
                    self.received_fds += fds
                else:
                    chunk = self.socket.recv(want)  # the kernel discards any descriptor sent along
            except ConnectionError as error:
                raise EOFError from error
            if not chunk:
                raise EOFError
            data += chunk
        return data

    def _wait_at_most(self, seconds: float | None) -> None:
        if seconds is not None and seconds <= 0:
            raise TimeoutError
        if seconds != self.socket.gettimeout():
            self.socket.settimeout(seconds)
