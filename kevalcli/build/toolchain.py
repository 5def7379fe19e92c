"""The compilers of this machine, and the flags that the installed torch gives them."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import msgspec

from kevalcli.build.folders import locked, work_folder
from kevalcli.core.compilers import find_cxx, find_nvcc, output_of, version_of

_VARIABLES = ("CXX", "CC", "CUDA_HOME", "CUDA_PATH", "CUDNN_HOME", "CUDNN_PATH", "CUDA_INC_PATH", "CPATH")


class Unavailable(Exception):
    """The machine lacks something that the build needs. The message says what, and how to get it."""


class TorchFlags(msgspec.Struct, frozen=True):
    """torch's flags for one kind of extension, with the markers of `torch_flags.py` in them."""

    cflags: tuple[str, ...]
    cuda_cflags: tuple[str, ...]
    ldflags: tuple[str, ...]


class _Detected(msgspec.Struct, frozen=True):
    version: str
    cuda_version: str | None
    host: TorchFlags
    cuda: TorchFlags | None


class Toolchain(msgspec.Struct, frozen=True):
    folder: str
    """Where the cache keeps what was prepared for this toolchain."""
    identity: str
    """Equal on two machines whose libraries can be exchanged. It holds no path."""
    torch_dir: str
    cxx: str
    nvcc: str | None
    host: TorchFlags
    cuda: TorchFlags | None
    why_no_cuda: str
    wheel_includes: tuple[str, ...]
    """Headers of cuBLAS, cuDNN and the like in torch's own wheels, which a toolkit may lack."""

    def torch_flags(self, cuda: bool) -> TorchFlags:
        if not cuda:
            return self.host
        if self.cuda is None:
            raise Unavailable(self.why_no_cuda)
        return self.cuda

    @property
    def torch_includes(self) -> list[str]:
        return [flag for flag in self.host.cflags if flag.startswith(f"{self.torch_dir}/")]

    @property
    def wheel_libraries(self) -> Path:
        return Path(self.folder, "wheel-libraries")


def load(cache_dir: Path) -> Toolchain:
    """Probing imports torch in a subprocess, so its answer is cached until a compiler, torch or keval changes."""
    torch_dir, cxx, nvcc = _torch_dir(), _cxx(), find_nvcc()
    watched = [torch_dir / "version.py", Path(cxx), *([Path(nvcc)] if nvcc else [])]
    python = (sys.prefix, os.path.realpath(sys.executable))  # python and python3 are one
    state = [*python, code_digest(), str(cache_dir), *map(os.environ.get, _VARIABLES)]
    state += [f"{path.resolve()} {path.stat().st_mtime_ns}" for path in watched]
    folder = cache_dir / "toolchains" / hashlib.sha256(repr(state).encode()).hexdigest()[:16]
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return _read(folder)
    with locked(cache_dir, "toolchain"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return _read(folder)
        with work_folder(cache_dir) as work:
            toolchain = _ask_torch(work, folder, torch_dir, cxx, nvcc)
            (work / "toolchain.json").write_bytes(msgspec.json.encode(toolchain))
            os.replace(work / "toolchain.json", folder / "toolchain.json")
        return toolchain


def python_headers() -> Path | None:
    folder = Path(sysconfig.get_path("include", "posix_prefix"))
    return folder if (folder / "Python.h").exists() else None


def find_tool(name: str) -> str | None:
    """A CUDA tool from PATH, the toolkit or Triton's wheel."""
    folders = [os.environ.get("PATH", os.defpath)]
    if nvcc := find_nvcc():
        folders.append(str(cuda_home(nvcc) / "bin"))
    if (triton := importlib.util.find_spec("triton")) and triton.origin:
        folders.append(str(Path(triton.origin).parent / "backends/nvidia/bin"))
    return shutil.which(name, path=os.pathsep.join(folders))


@functools.cache
def code_digest() -> str:
    """Of the files that decide what a build makes, so that another release of keval trusts no entry of this one."""
    here = Path(__file__).parent
    files = [here / name for name in ("commands.py", "torch_flags.py", "routes.py", "toolchain.py")]
    files += sorted(path for path in here.glob("thin/**/*.*") if path.suffix in (".py", ".h", ".cpp"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _read(folder: Path) -> Toolchain:
    toolchain = msgspec.json.decode((folder / "toolchain.json").read_bytes(), type=Toolchain)
    with contextlib.suppress(OSError):
        os.utime(folder)  # Pruning goes by last use.
    return toolchain


def _torch_dir() -> Path:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise Unavailable("torch is not installed")
    return Path(spec.origin).parent


def _cxx() -> str:
    if found := find_cxx():
        return found
    raise Unavailable(f"no C++ compiler: {os.environ.get('CXX', 'c++')} is not on PATH. Install g++, or set CXX")


@functools.cache
def cuda_home(nvcc: str) -> Path:
    """The nvcc on PATH may be a wrapper far from its toolkit, so ask it where it lives."""
    plan = output_of(nvcc, "--dryrun", "-c", "-x", "cu", os.devnull)
    found = re.search(r"^#\$ _HERE_=(.+)$", plan, re.MULTILINE)
    home = Path(found[1]).parent if found else None
    return home if home and (home / "include/cuda.h").exists() else Path(nvcc).parent.parent


def _ask_torch(work: Path, folder: Path, torch_dir: Path, cxx: str, nvcc: str | None) -> Toolchain:
    if python_headers() is None:
        raise Unavailable("Python.h is missing. Install Python's development package, such as python3-dev")
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(torch_dir.parent)}
    if nvcc:
        env["CUDA_HOME"] = str(cuda_home(nvcc))
    script = Path(__file__).with_name("torch_flags.py")
    done = subprocess.run([sys.executable, script, work], env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        last_line = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise Unavailable(f"torch cannot build extensions here: {last_line}")
    answer = msgspec.json.decode((work / "answer.json").read_bytes(), type=_Detected)
    why_no_cuda = ""
    if answer.cuda_version is None:
        why_no_cuda = "this torch was built without CUDA. Install a CUDA build of torch"
    elif nvcc is None or answer.cuda is None:
        why_no_cuda = "nvcc is not on PATH. Install the CUDA toolkit, or set CUDA_HOME"
    versions = [answer.version, version_of(cxx), nvcc and version_of(nvcc), sysconfig.get_config_var("SOABI")]
    toolchain = Toolchain(
        folder=str(folder),
        identity=repr([*versions, code_digest()]),
        torch_dir=str(torch_dir),
        cxx=cxx,
        nvcc=nvcc,
        host=answer.host,
        cuda=None if why_no_cuda else answer.cuda,
        why_no_cuda=why_no_cuda,
        wheel_includes=wheel_includes(torch_dir),
    )
    link_wheel_libraries(torch_dir, toolchain.wheel_libraries)
    return toolchain


def wheel_includes(torch_dir: Path) -> tuple[str, ...]:
    return tuple(str(wheel / "include") for wheel in _wheels(torch_dir) if (wheel / "include").is_dir())


def link_wheel_libraries(torch_dir: Path, folder: Path) -> None:
    """The wheels hold libcublas.so.13, but `-lcublas` looks for libcublas.so."""
    folder.mkdir(parents=True, exist_ok=True)
    for library in (path for wheel in _wheels(torch_dir) for path in wheel.glob("lib/lib*.so.*")):
        with contextlib.suppress(FileExistsError):
            (folder / f"{library.name.partition('.so')[0]}.so").symlink_to(library)


def _wheels(torch_dir: Path) -> list[Path]:
    return sorted(path for root in {torch_dir.parent, *map(Path, sys.path)} for path in root.glob("nvidia/*"))
