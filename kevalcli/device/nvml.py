"""What NVML says about one card. keval only ever reads."""

import pynvml

_SLOWDOWNS = {0x4: "its power cap", 0x8: "a hardware slowdown", 0x60: "heat", 0x80: "a power brake"}


def driver_version() -> str:
    pynvml.nvmlInit()
    return str(pynvml.nvmlSystemGetDriverVersion())


class Meter:
    def __init__(self, uuid: str) -> None:
        """By UUID, since NVML's numbering ignores CUDA_VISIBLE_DEVICES."""
        self._error = ""
        try:
            pynvml.nvmlInit()
            self._card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        except pynvml.NVMLError as error:
            self._card, self._error = None, str(error)

    def energy_mj(self) -> int:
        """The card's energy counter. Raises `OSError` with the reason where there is none."""
        try:
            if self._card is not None:
                return int(pynvml.nvmlDeviceGetTotalEnergyConsumption(self._card))
        except pynvml.NVMLError as error:
            self._error = str(error)
        raise OSError(f"NVML has no energy counter for this card ({self._error})")

    def throttled_by(self) -> str:
        try:
            reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(self._card) if self._card else 0
        except pynvml.NVMLError:
            return ""
        return " and ".join(name for mask, name in _SLOWDOWNS.items() if reasons & mask)

    def is_busy(self, least_percent: int) -> bool:
        """Whether kernels ran all through NVML's latest sample, which spans a second at most."""
        try:
            return bool(self._card and pynvml.nvmlDeviceGetUtilizationRates(self._card).gpu >= least_percent)
        except pynvml.NVMLError:
            return False

    def is_exclusive(self) -> bool:
        """Whether its compute mode admits one process at a time, where a judge and its runners are several."""
        try:
            return bool(self._card and pynvml.nvmlDeviceGetComputeMode(self._card) != pynvml.NVML_COMPUTEMODE_DEFAULT)
        except pynvml.NVMLError:
            return False

    def processes(self) -> int:
        """How many processes hold a context. Their ids are the host's, so in a container only the count is of use."""
        try:
            return len(pynvml.nvmlDeviceGetComputeRunningProcesses(self._card)) if self._card else 0
        except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError):
            return 0
