"""Feed the engine from an iterator of any length, with bounded memory."""

import itertools
import queue
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from typing import TypeVar

IN_FLIGHT = 256
"""Submissions to hand over at a time: enough to keep every builder busy, and few enough to bound memory."""

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def as_finished(started: Iterator[tuple[_Key, "Future[_Value]"]]) -> Generator[tuple[_Key, _Value], None, None]:
    """Each key with its future's result, as they finish. Closing it cancels the futures that are left."""
    finished: queue.SimpleQueue[Future[_Value]] = queue.SimpleQueue()
    keys: dict[Future[_Value], _Key] = {}
    try:
        while True:
            for key, future in itertools.islice(started, IN_FLIGHT - len(keys)):
                keys[future] = key
                future.add_done_callback(finished.put)
                if not finished.empty():
                    break
            if not keys:
                return
            future = finished.get()
            yield keys.pop(future), future.result()
    finally:
        for future in keys:
            future.cancel()
