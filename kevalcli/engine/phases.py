"""Keep builds and timed work apart where they would compete for the same cores."""

import contextlib
import threading
from collections.abc import Iterator


class Phases:
    """Any number of threads may be inside, as long as they all do the same kind of work."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._kind = ""
        self._inside = 0

    @contextlib.contextmanager
    def only(self, kind: str) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._inside or self._kind == kind)
            self._kind, self._inside = kind, self._inside + 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()
