"""The exception that ends an evaluation with a verdict."""

from kevalcli.core.sections import FailingCall
from kevalcli.core.status import FailureKind, Status
from kevalcli.ipc.messages import Failed


class Fault(Exception):
    """An evaluation cannot go on."""

    def __init__(
        self,
        status: Status,
        reason: str,
        detail: str = "",
        claim: Failed | None = None,
        kind: FailureKind = FailureKind.NONE,
        call: FailingCall | None = None,
        missing_module: str = "",
    ) -> None:
        super().__init__(reason)
        self.status, self.reason, self.detail, self.claim = status, reason, detail, claim
        self.kind, self.call = kind or FailureKind.usual(status), call
        self.missing_module = claim.missing_module if claim else missing_module

    @property
    def out_of_memory(self) -> bool:
        """By the judge's verdict or by the runner's claim."""
        return self.status is Status.OUT_OF_MEMORY or (self.claim is not None and self.claim.kind == "memory")

    def bare(self) -> "Fault":
        """Without its frames, which would keep their tensors on the device."""
        return Fault(self.status, self.reason, self.detail, self.claim, self.kind, self.call, self.missing_module)
