"""The compiler and linker commands that torch itself would run for a request."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kevalcli.build import torch_flags
from kevalcli.build.request import BuildRequest, split_flags
from kevalcli.build.toolchain import Toolchain, Unavailable

DEFAULT_ARCH = "9.0"
_ARCH = re.compile(r"(\d+)\.(\d)([af]?)(\+PTX)?")


@dataclass(frozen=True)
class Commands:
    toolchain: Toolchain
    request: BuildRequest
    arch_flags: Sequence[str] = ()
    lineinfo: bool = False

    def compiler(self, unit: str) -> list[str]:
        """The program and flags for one source, without its input and output."""
        from_torch = self.toolchain.torch_flags(self.request.cuda)
        wheels = [word for folder in self.toolchain.wheel_includes for word in ("-isystem", folder)]
        wheels = wheels if self.request.cuda else []
        if not self.request.is_cuda_unit(unit):
            return [self.toolchain.cxx, *self._filled(from_torch.cflags, self.request.cflags), *wheels]
        assert self.toolchain.nvcc is not None
        flags = from_torch.cuda_cflags
        if any(flag.startswith("-std=") for flag in self.request.cuda_cflags):
            flags = tuple(flag for flag in flags if not flag.startswith("-std="))
        lineinfo = ["-lineinfo"] if self.lineinfo else []
        return [self.toolchain.nvcc, *self._filled(flags, self.request.cuda_cflags), *lineinfo, *wheels]

    def linker(self, objects: Sequence[str], output: str) -> list[str]:
        flags = self._filled(self.toolchain.torch_flags(self.request.cuda).ldflags, self.request.ldflags)
        return [self.toolchain.cxx, *objects, *flags, f"-L{self.toolchain.wheel_libraries}", "-o", output]

    def _filled(self, template: Sequence[str], own: Sequence[str]) -> list[str]:
        markers = {
            torch_flags.FLAGS: split_flags(own),
            torch_flags.ARCH_FLAGS: list(self.arch_flags),
            f"-I{torch_flags.INCLUDES}": [f"-I{folder}" for folder in self.request.include_dirs],
            f"-DTORCH_EXTENSION_NAME={torch_flags.NAME}": f"-DTORCH_EXTENSION_NAME={self.request.name}".split(),
        }
        return [word for flag in template for word in markers.get(flag, [flag])]


def arch_flags(request: BuildRequest, arch: str | None) -> list[str]:
    """As in torch, there are none where the submission's own flags speak of an architecture."""
    if not request.cuda or any("arch" in flag for flag in request.cuda_cflags):
        return []
    wanted = _arch_names(
        f"{arch}+PTX" if arch and "+" not in arch else arch or os.environ.get("TORCH_CUDA_ARCH_LIST", "")
    )
    wanted = wanted or [f"{DEFAULT_ARCH}+PTX"]
    variants = {arch_name.removesuffix("+PTX") + suffix for arch_name in wanted for suffix in "af"}
    wanted = [
        arch_name for arch_name in _arch_names(request.arch_list) if arch_name.removesuffix("+PTX") in variants
    ] or wanted
    flags = set()
    for arch_name in wanted:
        match = _ARCH.fullmatch(arch_name)
        if match is None:
            raise Unavailable(
                f"{arch_name.removesuffix('+PTX')!r} is not a GPU architecture. Give a number such as 9.0"
            )
        number = "".join(match.group(1, 2, 3))
        flags.add(f"-gencode=arch=compute_{number},code=sm_{number}")
        if match[4]:
            flags.add(f"-gencode=arch=compute_{number},code=compute_{number}")
    return sorted(flags)


def _arch_names(arch_list: str) -> list[str]:
    return [arch_name for arch_name in re.split(r"[;,\s]+", arch_list) if arch_name and arch_name != "native"]
