"""What confined code may read, write and see of the environment."""

import functools
import os
import re
import shutil
import site
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kevalcli.core.resources import usable_memory
from kevalcli.sandbox.process import Sandbox
from kevalcli.sandbox.projects import code_in, code_in_package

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
_VENV_PARTS = ("bin", "lib", "lib64", "include", "share", "pyvenv.cfg")
_PROJECT_IN_USR = re.compile(r"/usr/(local/)?(?!lib|s?bin|include|share|local|cuda|nvidia).")
_TOOLKIT_FOLDERS = ("nvvm", "libexec/gcc", "lib/gcc", "lib/clang", "compute-sanitizer/include")


@dataclass(frozen=True)
class SandboxPolicy:
    """Rights beyond the system's folders, Python, the toolchain and the code on the import path."""

    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    """Stays unreadable even where it lies inside one of those folders."""

    def readable(self) -> list[str]:
        hidden, projects = self._hidden, _projects()
        cut_out = [*hidden, *projects, *(folder for folder in [Path.cwd()] if _is_project_in_usr(folder))]
        paths = [part for root in _always_readable() for part in _without(root, cut_out)]
        for project, code in projects.items():
            inside = [path for path in hidden if path.is_relative_to(project)]
            prefixes = tuple(f"{path}/" for path in inside)
            for path in code:  # compared as text, since there may be thousands
                if not f"{path}/".startswith(prefixes):
                    holds_hidden = any(prefix.startswith(f"{path}/") for prefix in prefixes)
                    paths += _without(path, inside) if holds_hidden else [path]
        return [str(path) for path in (*paths, *self.read)]

    def listable(self) -> list[str]:
        """Folders in which it sees the names of files that it cannot read. Python lists a folder to import from it."""
        hidden = self._hidden
        return [str(project) for project in _projects() if project not in hidden]

    def apply(self, sandbox: Sandbox, layers: tuple[str, ...]) -> Sandbox:
        """`sandbox`, with these rights enforced by `layers`."""
        write = tuple(str(path.resolve()) for path in self.write)
        return sandbox._replace(layers=layers, read=tuple(self.readable()), listed=tuple(self.listable()), write=write)

    @functools.cached_property
    def _hidden(self) -> list[Path]:
        return [Path.home().resolve(), *(path.resolve() for path in self.hidden)]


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
    """Half of what the machine, or its container or job, has."""
    return usable_memory() // 2


@functools.cache
def _projects() -> dict[Path, tuple[Path, ...]]:
    """The code in each folder that Python imports from and that is not part of its installation."""
    installation = _python_folders()
    folders = [Path(entry) for entry in import_path()]
    projects = {
        folder: code_in(folder)
        for folder in folders
        if not any(map(folder.is_relative_to, installation)) or _is_project_in_usr(folder)
    }
    # setuptools may install in editable mode through an import hook, whose module maps names to their sources.
    for hook in [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]:
        for source in (Path(path).resolve() for path in getattr(hook, "MAPPING", {}).values()):
            if source != PACKAGE:
                projects[source] = code_in_package(source) if source.is_dir() else (source.with_suffix(".py"),)
    return projects


def _python_folders() -> list[Path]:
    """A virtual environment may have been made in a project's own folder, so only its usual parts count."""
    parts = _VENV_PARTS if sys.prefix != sys.base_prefix else ("",)
    folders = [os.path.join(sys.prefix, part) for part in parts]
    folders += [sys.base_prefix, *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders]


def _is_project_in_usr(folder: Path) -> bool:
    """Container images often put the application in /usr/src/app or the like."""
    return bool(_PROJECT_IN_USR.match(str(folder))) and not {"site-packages", "dist-packages", "lib"} & {*folder.parts}


@functools.cache
def _always_readable() -> tuple[Path, ...]:
    env = clean_environment()
    roots = [*_SYSTEM, *(f"/etc/{name}" for name in _ETC), *map(str, _python_folders()), str(PACKAGE)]
    for name in ("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CPLUS_INCLUDE_PATH", "CUDA_HOME", "CUDA_PATH"):
        roots += [entry for entry in env.get(name, "").split(os.pathsep) if os.path.isabs(entry)]
    roots += ["/usr/local/cuda", "/opt/nvidia/nsight-compute"]
    for tool in (env.get("CXX", "c++"), env.get("CC", "cc"), "nvcc", "ninja", "compute-sanitizer", "ncu"):
        if found := shutil.which(tool, path=env["PATH"]):
            program = Path(found).resolve()
            prefix = program.parent.parent
            is_toolkit = any((prefix / part).is_dir() for part in _TOOLKIT_FOLDERS)
            is_nsight = (program.parent / "sections").is_dir()
            roots.append(str(prefix if is_toolkit else program.parent if is_nsight else program))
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
