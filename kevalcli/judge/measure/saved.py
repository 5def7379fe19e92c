"""References' figures on a GPU, cached for later runs. The judge checks a time briefly before it uses one."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch

from kevalcli.build.cache import Cache
from kevalcli.core.sources import digest
from kevalcli.ipc.tensors import DTYPES
from kevalcli.judge.measure.cost import Cost
from kevalcli.judge.measure.floor import Work
from kevalcli.judge.measure.reference_figures import ReferenceFigures
from kevalcli.judge.measure.timing import DeviceTiming
from kevalcli.stats.estimate import Estimate
from kevalcli.store.hashes import hash_file, keval_digest


class _Saved(msgspec.Struct):
    timing: DeviceTiming
    work: tuple[int, int, str]
    canary_ms: float
    cost: Cost
    compiled: Estimate | str | None


class SavedFigures:
    """Each holds for one card, its driver, torch, keval's code, and the contents of the files that the problem read."""

    def __init__(self, cache_dir: Path, card: object) -> None:
        self._cache, self._card = Cache(cache_dir), card

    def load(self, key: str, files: Sequence[str]) -> ReferenceFigures | None:
        if (data := self._cache.get_bytes(self._entry(key, files))) is None:
            return None
        saved = msgspec.msgpack.decode(data, type=_Saved)
        size, flops, dtype = saved.work
        work, medians = Work(size, flops, DTYPES[dtype]), [saved.timing.estimate.value]
        return ReferenceFigures(
            saved.timing,
            "",
            work,
            saved.canary_ms,
            checked=None,
            medians=medians,
            cost=saved.cost,
            compiled=saved.compiled,
        )

    def save(self, key: str, files: Sequence[str], figures: ReferenceFigures) -> None:
        """Unless it shows the state of the machine rather than the problem."""
        timing, cost, work = figures.timing, figures.cost, figures.work
        if not isinstance(timing, DeviceTiming) or cost is None or figures.disturbance or figures.follows_the_host:
            return
        saved = _Saved(timing, (work.size, work.flops, str(work.dtype)), figures.canary_ms, cost, figures.compiled)
        with contextlib.suppress(OSError):
            self._cache.put_bytes(self._entry(key, files), msgspec.msgpack.encode(saved))

    def _entry(self, key: str, files: Sequence[str]) -> str:
        contents = [(path, hash_file(path)) for path in files]
        return digest("reference figures", key, contents, self._card, str(torch.__version__), keval_digest())
