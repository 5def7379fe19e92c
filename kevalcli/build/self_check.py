"""Whether the compilers can build anything at all for this torch and GPU.

A failed build is the machine's fault only if a source of keval's own fails too. Nothing of a submission's, neither its
flags nor what it made the compiler print, has a part in that.
"""

import contextlib
import ctypes
import functools
import hashlib
import re
from pathlib import Path

from kevalcli.build import routes
from kevalcli.build.commands import Commands, arch_flags
from kevalcli.build.folders import work_folder
from kevalcli.build.messages import headline
from kevalcli.build.request import BuildRequest
from kevalcli.build.toolchain import Toolchain, Unavailable
from kevalcli.build.workspace import OutOfTime, Unrepeatable, Workspace
from kevalcli.core.compilers import version_of

_TIMEOUT_S = 300
# These are the headers on which an unfit pair of compilers, or one too old for torch, is known to fail.
_HOST = """
#include <cmath>
#include <functional>
#if __has_include(<c10/util/C++17.h>)
#include <c10/util/C++17.h>
#endif
std::function<float(float)> root = [](float x) { return std::sqrt(x); };
"""
_DEVICE = """
__global__ void fill(float* out) { *out = 1; }
void launch(float* out) { fill<<<1, 1>>>(out); }
"""


def check_compilers(cache_dir: Path, tools: Toolchain, arch: str | None, *, cuda: bool) -> None:
    """Raises `Unavailable` with the cause. Only success is remembered, so a mended machine is seen at once."""
    unit, text = ("check.cu", _HOST + _DEVICE) if cuda else ("check.cpp", _HOST)
    request = BuildRequest(files={unit: text}, units=(unit,), cuda=cuda)
    commands = Commands(tools, request, arch_flags(request, arch))
    passed = Path(tools.folder, f"checked-{hashlib.sha256(repr(commands.compiler(unit)).encode()).hexdigest()[:16]}")
    if passed.exists():
        return
    with work_folder(cache_dir) as folder:
        workspace = Workspace(folder, timeout=_TIMEOUT_S, read=[Path(tools.folder)], hidden=())
        workspace.write(request.files)
        try:
            compiled = routes.stock(commands, workspace)
        except (OutOfTime, Unrepeatable) as error:
            raise Unavailable(f"the compiler fails on keval's own test source: {error}") from None
    if compiled.library is not None:
        passed.touch()
    elif cuda and tools.nvcc:
        target = f" for compute capability {arch}" if arch else ""
        raise Unavailable(
            f"this machine's nvcc ({_release(tools.nvcc)}) cannot build any CUDA code{target} with "
            f"{version_of(tools.cxx)}: {headline(compiled.log).rstrip('.')}. "
            "Set CUDA_HOME to a toolkit that fits the GPU, or CC and CXX to a g++ that fits the toolkit"
        )
    else:
        raise Unavailable(
            f"this machine's {version_of(tools.cxx)} cannot build any extension for this torch: "
            f"{headline(compiled.log).rstrip('.')}. Install a newer g++, or set CXX"
        )


def check_driver(tools: Toolchain) -> None:
    """Raises `Unavailable` if what nvcc builds could not run: its kernels would fail to launch, most often silently."""
    driver, release = _driver_cuda(), _release(tools.nvcc) if tools.nvcc else ""
    if driver and release[:1].isdigit() and int(release.partition(".")[0]) > driver:
        raise Unavailable(
            f"this machine's nvcc ({release}) is too new for its driver, which runs CUDA {driver}. "
            f"Set CUDA_HOME to a toolkit of CUDA {driver}, or update the driver"
        )


@functools.cache
def _release(nvcc: str) -> str:
    found = re.search(r"release (\d+\.\d+)", version_of(nvcc))
    return found[1] if found else nvcc


@functools.cache
def _driver_cuda() -> int:
    """The newest major version of CUDA that the driver runs, or 0 without one. Asking does not start it."""
    version = ctypes.c_int()
    with contextlib.suppress(OSError):
        if ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version)) == 0:
            return version.value // 1000
    return 0
