"""A weight that the reference allocates and never writes differs between processes, so no kernel can match it."""

import torch

from kevalcli.core.status import Status
from kevalcli.device.switches import restorer
from kevalcli.ipc.fault import Fault
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.program.models import has_values, is_arithmetic


def refuse_unset_weights(reference: Reference, call: Call) -> None:
    """Raises `Fault` if its output depends on one. It costs another construction, so it only explains a failure."""
    if not reference.sets_its_weights:
        _refuse(reference, call)
        reference.sets_its_weights = True


def _refuse(reference: Reference, call: Call) -> None:
    restore = restorer()
    try:
        torch.use_deterministic_algorithms(True, warn_only=True)  # which fills new memory with NaN
        model = reference.new_model()
    finally:
        restore()
    usual = _weights(reference.model)  # a buffer may hold NaN by design
    if not (unset := {name: one for name, one in _weights(model).items() if _nans(one) > _nans(usual.get(name))}):
        return

    def nans_in_output() -> int:
        return sum(_nans(one.tensor) for one in reference.run(model, reference.draw(call), call.random_seed))

    while_unset = nans_in_output()
    for weight in unset.values():
        weight.detach().nan_to_num_(nan=1)
    if nans_in_output() < while_unset:
        reason = f"the reference's constructor leaves {', '.join([*unset][:4])} unset, so no kernel can match it"
        raise Fault(Status.PROBLEM_ERROR, f"{reason}. Give every weight values, as with torch.nn.init")


def _weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(model.named_parameters()) | dict(model.named_buffers())


def _nans(tensor: torch.Tensor | None) -> int:
    return int(tensor.isnan().sum()) if tensor is not None and has_values(tensor) and is_arithmetic(tensor) else 0
