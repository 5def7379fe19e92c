"""A weight that the reference allocates and never writes differs between processes, so no kernel can match it."""

import torch

from kevalcli.core.status import Status
from kevalcli.device.switches import restorer
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.tensors import is_written
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.program.models import has_values, is_arithmetic


def refuse_unset_weights(reference: Reference, call: Call, *, in_writes: bool) -> None:
    """Raises `Fault` if one shows in what it returns, or else `in_writes` to its inputs and buffers.

    It costs another construction, so it only explains a failure.
    """
    if in_writes not in reference.unset_weights:
        reference.unset_weights[in_writes] = _unset_weights(reference, call, in_writes)
    if names := reference.unset_weights[in_writes]:
        reason = f"the reference's constructor leaves {', '.join(names[:4])} unset, so no kernel can match it"
        raise Fault(Status.PROBLEM_ERROR, f"{reason}. Give every weight and buffer values, as with torch.zeros")


def _unset_weights(reference: Reference, call: Call, in_writes: bool) -> list[str]:
    restore = restorer()
    try:
        torch.use_deterministic_algorithms(True, warn_only=True)  # which fills new memory with NaN
        model = reference.new_model()
    finally:
        restore()
    by_design = {name: _nans(buffer) for name, buffer in reference.model.named_buffers()}
    held = (*model.named_parameters(), *model.named_buffers())
    if not (unset := {name: weight for name, weight in held if _nans(weight) > by_design.get(name, 0)}):
        return []

    def nans_in_result() -> int:
        values = reference.run(model, reference.draw(call), call.random_seed)
        return sum(_nans(one.tensor) for one in values if is_written(one.path) == in_writes)

    while_unset = nans_in_result()
    for weight in unset.values():
        weight.detach().nan_to_num_(nan=1)
    return [*unset] if nans_in_result() < while_unset else []


def _nans(tensor: torch.Tensor | None) -> int:
    return int(tensor.isnan().sum()) if tensor is not None and has_values(tensor) and is_arithmetic(tensor) else 0
