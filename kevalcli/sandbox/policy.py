"""What confined code may read, write and see of the environment."""

import functools
import os
import shutil
import site
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys", "/proc")
_ETC = (
    *("ld.so.cache", "ld.so.conf", "ld.so.conf.d", "alternatives", "localtime", "os-release", "debian_version"),
    *("passwd", "group", "nsswitch.conf", "mime.types", "nvidia"),
)
_VARIABLES = (
    *("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CPLUS_INCLUDE_PATH", "LANG", "LC_ALL", "TZ"),
    *("CC", "CXX", "CUDA_HOME", "CUDA_PATH", "CUDA_MODULE_LOADING"),
    *("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"),
)
_TUNING = (
    *("CUDA_", "CUBLAS", "CUDNN_", "NVIDIA_TF32_", "PYTORCH_", "TORCH_ALLOW_", "TORCH_BLAS_", "TORCH_CUDNN_"),
    *("OMP_", "MKL_", "ATEN_", "ONEDNN_", "DNNL_"),
)
_TOOLKIT_FOLDERS = ("nvvm", "libexec/gcc", "lib/gcc", "lib/clang", "compute-sanitizer/include")


@dataclass(frozen=True)
class Policy:
    """Rights beyond the system's folders, Python and the toolchain, which are always readable."""

    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    """Stays unreadable even where it lies inside one of the always readable folders."""

    def readable(self) -> list[str]:
        hidden = [Path.home().resolve(), *(path.resolve() for path in self.hidden)]
        carved = (part for root in _always_readable() for part in _without(root, hidden))
        return [str(path) for path in (*carved, *self.read)]


def clean_environment() -> dict[str, str]:
    """The variables that a toolchain needs, and none that could hold a secret."""
    env = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env.get("PATH", os.defpath)])
    return env


def trusted_environment() -> dict[str, str]:
    """The caller's variables, but for those like CUDA_LAUNCH_BLOCKING that would tune the reference's side alone."""
    return {name: text for name, text in os.environ.items() if name in _VARIABLES or not name.startswith(_TUNING)}


def import_path() -> list[str]:
    """Where this Python finds installed packages. The script's folder and the working folder are the user's own."""
    private = {Path.cwd(), Path(sys.argv[0] if sys.argv else "").resolve().parent, PACKAGE.parent}
    installed = {Path(p).resolve() for p in (*site.getsitepackages(), site.getusersitepackages())}
    if any(PACKAGE.parent.glob("kevalcli-*.dist-info")):  # `pip install --target` put its dependencies beside it
        installed.add(PACKAGE.parent)
    folders = (Path(entry).resolve() for entry in sys.path if entry)
    return [str(p) for p in folders if p.exists() and (p not in private or p in installed or (p / "torch").is_dir())]


def default_memory_limit() -> int:
    """Half of what the machine, or its container, has."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    try:
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text())) // 2
    except (OSError, ValueError):
        return total // 2


@functools.cache
def _always_readable() -> tuple[Path, ...]:
    env = clean_environment()
    roots = [*_SYSTEM, *(f"/etc/{name}" for name in _ETC), sys.prefix, sys.base_prefix, str(PACKAGE), *import_path()]
    for name in ("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CPLUS_INCLUDE_PATH", "CUDA_HOME", "CUDA_PATH"):
        roots += [entry for entry in env.get(name, "").split(os.pathsep) if os.path.isabs(entry)]
    roots.append("/usr/local/cuda")
    for tool in (env.get("CXX", "c++"), env.get("CC", "cc"), "nvcc", "ninja", "compute-sanitizer"):
        if found := shutil.which(tool, path=env["PATH"]):
            program = Path(found).resolve()
            prefix = program.parent.parent
            is_toolkit = any((prefix / part).is_dir() for part in _TOOLKIT_FOLDERS)
            roots.append(str(prefix if is_toolkit else program))
    return tuple(dict.fromkeys(Path(root).resolve() for root in roots))


def _without(root: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """`root`, as paths that leave out the hidden ones. Landlock can only add rights, never take some back."""
    inside = [path for path in hidden if path.is_relative_to(root) and path != Path(path.anchor)]
    if not inside:
        yield root
    elif root not in inside and os.access(root, os.R_OK) and root.is_dir():
        for child in root.iterdir():
            if not child.is_symlink():
                yield from _without(child, inside)
