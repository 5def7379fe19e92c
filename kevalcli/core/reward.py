"""The one reward, shared by the Python API and `keval serve`."""

from kevalcli.core.notices import Code
from kevalcli.core.result import Result

_MOST_SPEEDUP = 4.0
"""A cap, so that one weak reference cannot outweigh a batch."""
_TOKEN_SHARE = 0.05
"""Below this share of the GPU's time, a file's own kernels may be there only to earn the gain of its torch calls."""
_NO_OWN_WORK_SHOWN = {Code.NO_OWN_KERNELS, Code.OWN_KERNELS_UNKNOWN, Code.IS_REFERENCE}


def reward(result: Result) -> float | None:
    """0 for a failure, and for a pass 1 plus up to 4 for speed. None where the machine or the problem is at fault.

    Speed is the lower end of the speedup's interval, so noise earns nothing. Calling torch already gives a speedup
    of 1, so that much is paid only for the share of the GPU's time that the file's own kernels take.
    """
    if result.status.machine_fault:
        return None
    if not result.correct:
        return 0.0
    if result.speedup_low is None or not _NO_OWN_WORK_SHOWN.isdisjoint(result.notices):
        return 1.0
    speedup = min(result.speedup_low, result.reduced_speedup or _MOST_SPEEDUP, _MOST_SPEEDUP)
    own_share = 1.0 if result.own_kernel_share is None else result.own_kernel_share
    return 1 + own_share * min(speedup, 1) + min(own_share / _TOKEN_SHARE, 1) * max(speedup - 1, 0)
