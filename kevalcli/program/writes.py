"""The inputs and buffers that a call writes to, in the reference or in a submission."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from kevalcli.ipc.convention import Buffer, Fingerprint, Writes
from kevalcli.ipc.tensors import WRITTEN, Labelled, flatten
from kevalcli.program.models import fingerprint, has_values

_BUFFER = f"{WRITTEN}the buffer "
_fill, _detach = torch._C.TensorBase.fill_, torch._C.TensorBase.detach


class _Binding(NamedTuple):
    """Where a model holds a tensor. A call may put another one there."""

    holder: dict[str, Any]
    key: str

    def tensor(self) -> Any:
        return dict.get(self.holder, self.key)


def is_buffer(path: str) -> bool:
    return path.startswith(_BUFFER)


def running_statistics(writes: Writes | None) -> set[str]:
    """Their paths. A timed call leaves them out, since resetting them would be work on the judge's clock."""
    return {_path(buffer) for buffer in (writes.buffers if writes else ()) if buffer.start is not None}


def _path(buffer: Buffer) -> str:
    return f"{_BUFFER}{buffer.first.name} after the call"


class WrittenTensors:
    def __init__(self, model: Any, writes: Writes) -> None:
        self._writes = writes
        self._places = _matching(getattr(model, "_orig_mod", model), [buffer.first for buffer in writes.buffers])

    def reset(self) -> None:
        for buffer, place in zip(self._writes.buffers, self._places, strict=True):
            if buffer.start is not None and place and issubclass(type(tensor := place.tensor()), torch.Tensor):
                _fill(_detach(tensor), buffer.start)

    def reader(self, arguments: list[Any], timed: bool = False) -> Callable[[], Labelled]:
        """A function that gives them after a call on these arguments. One that is not there is None."""
        given, stored = _by_path(arguments), self._writes.stored
        inputs = [(f"{WRITTEN}{name} after the call", path) for path, name in self._writes.inputs.items()]
        buffers = zip(self._writes.buffers, self._places, strict=True)
        places = [(_path(buffer), place) for buffer, place in buffers if not timed or buffer.start is None]

        def read() -> Labelled:
            now = _by_path(arguments) if stored else {}
            written = ((label, (now if path in stored else given).get(path)) for label, path in inputs)
            return Labelled([*written, *((label, place and place.tensor()) for label, place in places)])

        return read


def _by_path(arguments: list[Any]) -> dict[str, torch.Tensor | None]:
    return {value.path: value.tensor for value in flatten(arguments)}


def _matching(model: Any, wanted: Sequence[Fingerprint]) -> list[_Binding | None]:
    """For each buffer, the tensor of its name, or else one that starts with its values, at best of a similar name."""
    free = dict(_held(model)) if wanted and isinstance(model, nn.Module) else {}
    found = {one.name: free.pop(one.name) for one in wanted if one.name in free}
    if len(found) < len(wanted):
        values = {name: fingerprint("", place.tensor()) for name, place in free.items()}
        for is_similar in (_ends_alike, _shares_its_last_word, lambda *_: True):
            for one in (one for one in wanted if one.name not in found):
                alike = (name for name in free if (values[name].count, values[name].digest) == (one.count, one.digest))
                similar = [name for name in alike if is_similar(name, one.name)]
                named = is_similar in (_ends_alike, _shares_its_last_word)
                if name := next((n for n in similar if named or not isinstance(free[n].tensor(), nn.Parameter)), None):
                    found[one.name] = free.pop(name)
    return [found.get(one.name) for one in wanted]


def _ends_alike(name: str, wanted: str) -> bool:
    return name.endswith(wanted.rpartition(".")[2])


def _shares_its_last_word(name: str, wanted: str) -> bool:
    return wanted.replace(".", "_").rpartition("_")[2] in name


def _held(model: nn.Module) -> Iterator[tuple[str, _Binding]]:
    for prefix, module in model.named_modules():
        for holder in (module._buffers, module._parameters, vars(module)):
            for key, value in holder.items():
                if isinstance(value, torch.Tensor) and has_values(value):
                    yield f"{prefix}.{key}".removeprefix("."), _Binding(holder, key)
