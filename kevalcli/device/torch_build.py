"""Which drivers and cards the installed torch can use, read from its files, since importing it takes seconds."""

import contextlib
import importlib.util
import re
import runpy
from pathlib import Path
from typing import NamedTuple

_LEAST_DRIVERS = {11: 450, 12: 525, 13: 580}
"""For each major version of CUDA. Any driver of that major version runs all its minor ones."""


class TorchBuild(NamedTuple):
    version: str
    cuda: str | None
    targets: tuple[tuple[str, int, str], ...] = ()
    """What its kernels were compiled to, such as ("sm", 90, "a") or ("compute", 120, ""). Empty if unknown."""

    def why_unusable(self, arch: str, driver: str, driver_cuda: int) -> str:
        """`arch` is the card's, and `driver_cuda` is the newest major version of CUDA that its driver runs."""
        if self.cuda is None:
            return f"torch {self.version} was built without CUDA. Install a CUDA build of torch"
        if (needed := int(self.cuda.partition(".")[0])) > driver_cuda:
            least = f" to {_LEAST_DRIVERS[needed]} or later" if needed in _LEAST_DRIVERS else ""
            return (
                f"driver {driver} is too old for torch {self.version}, which needs CUDA {needed}. "
                f"Update the driver{least}, or install a torch built for CUDA {driver_cuda}"
            )
        if self.targets and not any(_runs_on(*target, int(arch.replace(".", ""))) for target in self.targets):
            covered = ", ".join(dict.fromkeys(f"{number / 10}" for _, number, _ in self.targets))
            return (
                f"torch {self.version} has no code for compute capability {arch}, only for {covered}. "
                "Install a build of torch that supports this card"
            )
        return ""


def installed_torch() -> TorchBuild | None:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    folder, config = Path(spec.origin).parent, ""
    names = runpy.run_path(str(folder / "version.py"))
    with contextlib.suppress(OSError):
        config = (folder / "include/ATen/cuda/CUDAConfig.h").read_text()
    targets = re.findall(r"code=(sm|compute)_(\d+)([af]?)", config)
    return TorchBuild(names["__version__"], names.get("cuda"), tuple((k, int(n), s) for k, n, s in targets))


def _runs_on(kind: str, number: int, suffix: str, card: int) -> bool:
    """Machine code runs on later cards of its generation, and PTX on every later card."""
    if suffix == "a":
        return card == number
    return card >= number and (card // 10 == number // 10 or (kind == "compute" and not suffix))
