"""Hear when a file is saved."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import watchfiles

_QUIET_MS = 20
"""An editor's save is several events. This much silence ends it."""


class Saves:
    """Calls `saved` from a thread of its own. It watches folders, since editors replace a file to save it."""

    def __init__(self, saved: Callable[[], None]) -> None:
        self._saved = saved
        self._folders: set[Path] = set()
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self.failure: Exception | None = None

    def watch(self, folders: Iterable[Path]) -> None:
        """From now on these folders, without those inside them."""
        wanted = {folder for folder in folders if folder.is_dir()}
        if wanted != self._folders:
            self.close()
            self._folders, self._stop = wanted, threading.Event()
            self._thread = threading.Thread(target=self._listen, args=(wanted, self._stop), daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _listen(self, folders: set[Path], stop: threading.Event) -> None:
        batches = watchfiles.watch(
            *folders, step=_QUIET_MS, stop_event=stop, rust_timeout=100, yield_on_timeout=True, recursive=False
        )
        try:
            for number, changes in enumerate(batches):
                if changes or not number:  # the first stands for whatever was saved before it listened
                    self._saved()
        except FileNotFoundError:  # a folder went just now
            self._folders = set()
            self._saved()
        except Exception as error:
            self.failure = error
            self._saved()


def folders_in(path: Path, skip: Path) -> Iterator[Path]:
    """The folder around a path, and all inside it that can hold a person's sources."""
    yield path.parent
    for folder, inner, files in os.walk(path):
        if "pyvenv.cfg" in files or Path(folder) == skip:
            inner.clear()
        else:
            inner[:] = [name for name in inner if not name.startswith(".") and name != "__pycache__"]
            yield Path(folder)
