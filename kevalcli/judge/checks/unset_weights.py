"""A weight that the reference allocates and never writes differs between processes, so no kernel can match it."""

from collections.abc import Sequence

import torch
from torch import nn

from kevalcli.core.status import Status
from kevalcli.device.torch_globals import restorer
from kevalcli.ipc.convention import Fingerprint
from kevalcli.ipc.fault import Fault
from kevalcli.judge.checks.call_check import CallCheck, compare
from kevalcli.judge.compare import explain, tolerance
from kevalcli.judge.compare.tensors import alike
from kevalcli.judge.problem.allocations import OnesForEmpty
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference, Unset
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.program.models import fingerprint, has_values, is_arithmetic

_FILLS = (1.5, -0.75)
"""Each times random values, since a softmax or a norm would hide a constant."""


def refuse_unset_weights(model: RemoteModel, call_check: CallCheck, call: Call) -> None:
    """Raises `Fault` if every wrong tensor depends on one. It constructs anew, so it only explains a failure."""
    reference = model.reference
    wrong = {i for i, found in call_check.differences.items() if found.wrong}
    if not wrong or model.facts.tight or not isinstance(reference.model, nn.Module):
        return
    if not explain.unmatched_weights([*model.facts.fingerprints, *_buffers(reference)], model.fingerprints):
        return
    reference.unset = reference.unset or _unset(reference, call)
    if wrong <= reference.unset.reached:
        names = ", ".join(reference.unset.names[:4])
        reason = f"the reference's constructor leaves {names} unset, so no kernel can match it"
        raise Fault(Status.PROBLEM_ERROR, f"{reason}. Give every weight and buffer values, as with torch.zeros")


def _buffers(reference: Reference) -> Sequence[Fingerprint]:
    """As they were constructed, where that is known."""
    first = reference.first_buffers
    rest = (
        fingerprint(name, one) for name, one in reference.model.named_buffers() if name not in first and _floats(one)
    )
    return [*(buffer.first for buffer in first.values()), *rest]


def _unset(reference: Reference, call: Call) -> Unset:
    restore = restorer()
    try:
        torch.use_deterministic_algorithms(True, warn_only=True)  # which fills new memory with NaN
        marked = reference.new_model()
    finally:
        restore()
    if not (nans := {name: one.isnan() for name, one in _weights(marked).items() if one.isnan().any()}):
        return Unset()
    with OnesForEmpty():  # its memory may be that which was just marked
        usual = reference.new_model()
    # NaN that is there without the marks too is by design.
    names = [name for name, one in _weights(usual).items() if name in nans and not torch.equal(one.isnan(), nans[name])]
    if not names:
        return Unset()
    results = []
    for model, fill in zip((marked, usual), _FILLS, strict=True):
        weights = _weights(model)
        for name in names:
            weight = weights[name]
            weight.data = torch.where(nans[name], fill * torch.rand_like(weight), weight)
        results.append(reference.run(model, reference.draw(call), call.random_seed))
    if not alike(*results):
        return Unset()
    allowed = {i: tolerance.plain(value, reference.options) for i, value in enumerate(results[0])}
    differences = compare(results[0], results[1], allowed, reference.device.chunk).differences
    return Unset(tuple(names), frozenset(i for i, found in differences.items() if found.wrong))


def _weights(model: nn.Module) -> dict[str, torch.Tensor]:
    return {name: one for name, one in (*model.named_parameters(), *model.named_buffers()) if _floats(one)}


def _floats(tensor: torch.Tensor) -> bool:
    return has_values(tensor) and is_arithmetic(tensor)
