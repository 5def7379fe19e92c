"""The share of a stretch of time in which the GPU ran kernels, by NVML's utilisation samples.

A sample is the percentage of its period, 1/6 to 1 s by the card, in which at least one kernel ran. That counts every
process on the card, and keval's own kernels too. A kernel that only waits counts as much as one that fills the card.

The driver takes and buffers the samples whether or not anyone reads them, and reading removes none. This process opens
no CUDA context, so keval does not see a second user of the card.
"""

import contextlib
import threading
from collections.abc import Iterator

import pynvml

from kevalcli.device.cards import visible_cards

_BUFFER_EVERY_S = 2.0
_LATEST_EVERY_S = 0.2


class Utilisation:
    def __init__(self, card: object) -> None:
        self._card, self._seen = card, 0
        self.percents: list[int] = []
        self._has_buffer = bool(self._buffered())  # which also passes over those from before

    def read(self) -> None:
        """Where the driver offers no buffer, only its latest sample can be read."""
        if self._has_buffer:
            self.percents += self._buffered()
        else:
            with contextlib.suppress(pynvml.NVMLError):
                self.percents.append(pynvml.nvmlDeviceGetUtilizationRates(self._card).gpu)

    def read_until(self, done: threading.Event) -> None:
        while not done.wait(_BUFFER_EVERY_S if self._has_buffer else _LATEST_EVERY_S):
            self.read()
        self.read()

    def _buffered(self) -> list[int]:
        try:
            _, samples = pynvml.nvmlDeviceGetSamples(self._card, pynvml.NVML_GPU_UTILIZATION_SAMPLES, self._seen)
        except pynvml.NVMLError:  # also its answer when there is no new sample
            return []
        new = {sample.timeStamp: sample.sampleValue.uiVal for sample in samples if sample.timeStamp > self._seen}
        self._seen = max(new, default=self._seen)
        return list(new.values())


@contextlib.contextmanager
def sampled(device: str) -> Iterator[list[int]]:
    """The percentages that are sampled within the block. `device` is `cuda:N`, or `cpu`, which has none."""
    if device == "cpu":
        yield []
        return
    card = visible_cards()[int(device.removeprefix("cuda:"))]
    utilisation, done = Utilisation(pynvml.nvmlDeviceGetHandleByUUID(card.uuid)), threading.Event()
    reader = threading.Thread(target=utilisation.read_until, args=[done])
    reader.start()
    try:
        yield utilisation.percents
    finally:
        done.set()
        reader.join()
