"""Stands in for torch's `load_inline` and `load` inside a runner, and has the builder do their work.

torch's own functions still check the arguments and compose the sources. Only the step that compiles and imports
is replaced, so signatures and errors are those of the installed release.
"""

import functools
import importlib
import inspect
import os
import tempfile
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from kevalcli.build.gather import gather
from kevalcli.build.loading import check_symbols, import_library, readable
from kevalcli.build.messages import headline
from kevalcli.build.outcome import BuildOutcome
from kevalcli.build.request import BuildRequest

BuildFunction = Callable[[BuildRequest], tuple[BuildOutcome, bytes]]


class BuildFailed(RuntimeError):
    """A RuntimeError, like torch's own, so that a submission's `except` clauses act as they would without keval."""

    def __init__(self, outcome: BuildOutcome, name: str = "") -> None:
        detail = headline(outcome.log) if outcome.status == "failed" else outcome.reason
        super().__init__(f"Error building extension '{name}': {detail}")
        self.outcome = outcome


class LoadFailed(BuildFailed, ImportError):
    """The library was linked but cannot be loaded, most often because a declared function has no definition."""


class _Placeholder(types.ModuleType):
    """What a build returns in a dry run: every attribute exists, and every call returns None."""

    was_called = False

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: setattr(_Placeholder, "was_called", True)


def called_placeholder() -> bool:
    """Whether a placeholder's function was called, so that what went wrong after that may not be the file's fault."""
    return _Placeholder.was_called


def preload() -> Any:
    """Import torch's module in a way that is safe before a fork. A plain import starts the CUDA driver."""
    cuda: Any = importlib.import_module("torch.cuda")
    is_available, cuda.is_available = cuda.is_available, lambda: True  # Asked only to decide on a warning.
    try:
        return importlib.import_module("torch.utils.cpp_extension")
    finally:
        cuda.is_available = is_available


def install(build: BuildFunction, scratch: Path) -> None:
    _StandIn(build, scratch, dry=False).install()


def install_dry(build: BuildFunction, scratch: Path) -> None:
    """Like `install`, but a library is only checked for whether it would load."""
    _StandIn(build, scratch, dry=True).install()


class _StandIn:
    def __init__(self, build: BuildFunction, scratch: Path, *, dry: bool) -> None:
        self.build = build
        self.scratch = Path(os.path.abspath(scratch))
        self.folder = self.scratch / ".keval-build"
        self.dry = dry
        self.loaded: dict[tuple[bytes, str, bool], object] = {}

    def install(self) -> None:
        extension = preload()
        extension.load_inline = self._redirected(inspect.unwrap(extension.load_inline))
        extension.load = self._redirected(inspect.unwrap(extension.load))
        extension._jit_compile = self._compile_and_load
        # It would delete files inside torch's own folder.
        extension.remove_extension_h_precompiler_headers = lambda: None

    def _redirected(self, original: Callable[..., object]) -> Callable[..., object]:
        """`original`, writing its sources to a new folder inside the scratch folder."""
        signature = inspect.signature(original)

        @functools.wraps(original)
        def call(*args: object, **kwargs: object) -> object:
            try:
                arguments = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise TypeError(f"{original.__name__}() {error}") from None
            if "use_pch" in arguments:
                arguments["use_pch"] = False
            self.folder.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                if chosen := arguments.get("build_directory"):
                    # Headers that the submission put there lie beside the sources, and are found by `#include "..."`.
                    for header in Path(chosen).glob("*"):
                        if header.suffix in (".h", ".hpp", ".cuh", ".inl"):
                            Path(folder, header.name).symlink_to(header.resolve())
                return original(**arguments | {"build_directory": folder})

        return call

    def _compile_and_load(
        self,
        name: str,
        sources: list[str],
        cflags: list[str] | None,
        cuda_cflags: list[str] | None,
        sycl_cflags: list[str] | None,
        ldflags: list[str] | None,
        include_dirs: list[str] | None,
        build_directory: str,
        verbose: bool,
        with_cuda: bool | None,
        with_sycl: bool | None,
        is_python_module: bool,
        is_standalone: bool,
        keep_intermediates: bool = True,
    ) -> object:
        if is_standalone or with_sycl or any(str(source).endswith(".sycl") for source in sources):
            reason = "keval builds C++ and CUDA libraries, not SYCL or standalone programs"
            raise BuildFailed(BuildOutcome("", "unavailable", reason=reason), name)
        request = gather(
            name=str(name),
            sources=[Path(source) for source in sources],
            cflags=cflags or (),
            cuda_cflags=cuda_cflags or (),
            ldflags=ldflags or (),
            include_dirs=include_dirs or (),
            with_cuda=with_cuda,
            scratch=self.scratch,
            inline_folder=Path(os.path.abspath(build_directory)),
        )
        identity = (msgspec.msgpack.encode(request), name, is_python_module)
        if identity not in self.loaded:
            outcome, library = self.build(request)
            if outcome.status != "built":
                raise BuildFailed(outcome, name)
            self.loaded[identity] = self._load(request, outcome, library, str(name), is_python_module)
        return self.loaded[identity]

    def _load(self, request: BuildRequest, outcome: BuildOutcome, library: bytes, name: str, as_module: bool) -> object:
        path = self.folder / f"{outcome.key[:32]}.so"
        if not path.exists():  # Writing to a library that is mapped would crash the process.
            with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
                file.write(library)
            os.replace(file.name, path)
        # A source may spell out the module's name in place of TORCH_EXTENSION_NAME.
        init_name = request.name if f"PyInit_{request.name}\0".encode() in library else name
        try:
            if self.dry:
                check_symbols(path, init_name if as_module else None)
                return _Placeholder(name) if as_module else str(path)
            if not as_module:
                importlib.import_module("torch").ops.load_library(str(path))
                return str(path)
            return import_library(path, init_name, name)
        except (ImportError, OSError) as error:
            cause = readable(str(error.__cause__ or error))
            failure = msgspec.structs.replace(outcome, status="failed", log=f"error: {cause}", library=None)
            raise LoadFailed(failure, name) from None
