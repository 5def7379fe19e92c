"""A fork server that starts when it is first needed, is replaced when it dies, and takes its children with it."""

import contextlib
import threading
import weakref
from collections.abc import Sequence

from typing_extensions import Self

from kevalcli.core.errors import KevalError
from kevalcli.ipc.fork_server import ForkRequest
from kevalcli.ipc.spawn import Child, ForkServer, Spawner


class Forks(Spawner):
    """Safe to share between threads."""

    def __init__(self, modules: Sequence[str]) -> None:
        self._modules = modules
        self._lock = threading.RLock()
        self._children: weakref.WeakSet[Child] = weakref.WeakSet()
        self._closed = False
        self._server: ForkServer | None = None

    def spawn(self, request: ForkRequest, fds: Sequence[int]) -> Child:
        return self.spawn_from(request, fds)[1]

    def spawn_from(
        self, request: ForkRequest, fds: Sequence[int], control_at: int | None = None
    ) -> tuple[ForkServer, Child]:
        """Also returns the server. Its socket joins `fds` at the index `control_at`, for a child that forks others."""

        def spawn_on(server: ForkServer) -> tuple[ForkServer, Child]:
            given = fds if control_at is None else [*fds[:control_at], server.control.fileno(), *fds[control_at:]]
            self._children.add(child := server.spawn(request, given))
            return server, child

        with self._lock:
            if self._closed:
                raise KevalError("keval is shutting down")
            if self._server is not None:
                with contextlib.suppress(KevalError):
                    return spawn_on(self._server)
                self._server.close()
            self._server = ForkServer(self._modules)
            return spawn_on(self._server)

    def close(self) -> None:
        """Each child's owner sees it die, and waits for the last of its processes."""
        self._closed = True
        with self._lock:
            if self._server is not None:
                self._server.close()
            for child in list(self._children):
                child.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
