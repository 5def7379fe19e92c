"""The thin route's one-time work for a toolchain: indexes of torch's headers, and the support library."""

import contextlib
import functools
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

from kevalcli.build.commands import Commands
from kevalcli.build.folders import locked, replacing, work_folder
from kevalcli.build.messages import headline
from kevalcli.build.request import BuildRequest
from kevalcli.build.thin import support
from kevalcli.build.thin.header_index import HeaderIndex, Preprocessed, index_of
from kevalcli.build.thin.lookup import HeaderLookup
from kevalcli.build.toolchain import Toolchain
from kevalcli.build.workspace import OutOfTime, Unrepeatable, Workspace

_TIMEOUT_S = 900
_MAX_ARCHITECTURES = 8
_INDEX = "view.msgpack"


class Gap(Exception):
    """The thin route does not cover this build. The message says what is missing."""


class CompilerPass(NamedTuple):
    """One run of the preprocessor. nvcc makes one for the host, and one for each architecture."""

    nvcc: bool
    arch: str = ""

    @property
    def name(self) -> str:
        return f"nvcc-{self.arch or 'host'}" if self.nvcc else "host"


HOST = CompilerPass(nvcc=False)


def passes_for(nvcc_flags: Sequence[str]) -> list[CompilerPass]:
    named = re.findall(r"(?:arch|architecture)[= ](?:compute|sm)_(\d{2,3})[af]?\b", " ".join(nvcc_flags))
    if not 0 < len(set(named)) <= _MAX_ARCHITECTURES:
        raise Gap("the flags name no short list of GPU architectures")
    return [CompilerPass(nvcc=True), *(CompilerPass(True, arch) for arch in sorted(set(named)))]


class Preparation:
    def __init__(self, cache_dir: Path, toolchain: Toolchain) -> None:
        self.cache_dir = cache_dir
        self.toolchain = toolchain
        self.support = Path(toolchain.folder, HOST.name)
        self._lookups: dict[CompilerPass, HeaderLookup] = {}
        self._failures: dict[CompilerPass, str] = {}
        self._lock = threading.Lock()

    def lookups(
        self, passes: Sequence[CompilerPass], progress: Callable[[str], None]
    ) -> dict[CompilerPass, HeaderLookup]:
        """Prepares whatever is missing or damaged, once for all the processes that share the cache.

        A build that needs none of that does not wait for it.
        """
        if self._missing([HOST, *passes]):
            with locked(self.cache_dir, "prepare"):
                if missing := self._missing([HOST, *passes]):
                    kind = "CUDA" if any(one.nvcc for one in missing) else "C++"
                    progress(f"Preparing fast {kind} builds for this torch and compiler (once, about a minute)")
                    with ThreadPoolExecutor(max_workers=2) as pool:
                        list(pool.map(self._prepare, missing))
        if failure := next(filter(None, map(self._failures.get, [HOST, *passes])), None):
            raise Gap(f"torch's headers could not be prepared: {failure}")
        return {one: self._lookups[one] for one in passes}

    def load(self, passes: Sequence[CompilerPass]) -> None:
        """Read those that are prepared already."""
        self._missing([HOST, *passes])

    @functools.cached_property
    def exports(self) -> frozenset[str]:
        return frozenset((self.support / support.EXPORTS).read_text().split())

    def _missing(self, passes: Sequence[CompilerPass]) -> list[CompilerPass]:
        with self._lock:
            readable = set(passes)
            if not (self.support / support.ARCHIVE).exists():  # the cache may have been cleared since
                self._lookups.pop(HOST, None)
                readable.discard(HOST)
            for one in readable - set(self._lookups):
                with contextlib.suppress(OSError, msgspec.DecodeError):
                    data = Path(self.toolchain.folder, one.name, _INDEX).read_bytes()
                    self._lookups[one] = HeaderLookup(msgspec.msgpack.decode(data, type=HeaderIndex))
            return [one for one in dict.fromkeys(passes) if one not in self._lookups and one not in self._failures]

    def _prepare(self, one: CompilerPass) -> None:
        try:
            target = Path(self.toolchain.folder, one.name)
            with replacing(self.cache_dir, target) as made, self._workspace() as workspace:
                lookup = (
                    self._prepare_host(workspace, made)
                    if one == HOST
                    else HeaderLookup(index_of(self._read(one, workspace)))
                )
                (made / _INDEX).write_bytes(msgspec.msgpack.encode(lookup.index))
            self._lookups[one] = lookup
        except (Gap, OutOfTime, Unrepeatable, LookupError) as error:
            self._failures[one] = str(error)

    def _prepare_host(self, workspace: Workspace, made: Path) -> HeaderLookup:
        compiler = self._commands().compiler("binder.cpp")
        with self._workspace() as beside, ThreadPoolExecutor(max_workers=1) as pool:
            flags = [*support.FLAGS, "-fvisibility=hidden"]
            binder = pool.submit(_run, beside, [*compiler, *flags, "-c", str(support.HERE / "binder.cpp")])
            source = self._read(HOST, workspace)
            lookup = HeaderLookup(index_of(source))
            (workspace.read_only / "inlines.ii").write_text(support.inlines_source(source, lookup))
            _run(workspace, [*compiler, *support.FLAGS, "-c", str(workspace.read_only / "inlines.ii")])
            binder.result()
            (beside.folder / "binder.o").rename(workspace.folder / "binder.o")
        _run(workspace, ["ar", "rcs", support.ARCHIVE, "inlines.o", "binder.o"])
        (workspace.folder / support.ARCHIVE).rename(made / support.ARCHIVE)
        self._prepare_stubs(workspace, made)
        return lookup

    def _prepare_stubs(self, workspace: Workspace, made: Path) -> None:
        """Reading torch's libraries takes the linker longer than all else, and only their names are needed."""
        flags = self.toolchain.torch_flags(self.toolchain.cuda is not None).ldflags
        named = (Path(self.toolchain.torch_dir, "lib", f"lib{flag[2:]}.so") for flag in flags if flag.startswith("-l"))
        libraries = [library for library in named if library.exists()]
        (made / support.STUBS).mkdir()
        for name in (library.name for library in libraries):
            _run(
                workspace,
                [self.toolchain.cxx, "-shared", "-nostdlib", "-xc", "/dev/null", f"-Wl,-soname,{name}", "-o", name],
            )
            (workspace.folder / name).rename(made / support.STUBS / name)
        _run(workspace, ["sh", "-c", 'nm -D --defined-only "$@" > symbols', "sh", *map(str, libraries)])
        symbols = support.TORCH_SYMBOL.findall((workspace.folder / "symbols").read_text())
        (made / support.EXPORTS).write_text("\n".join(symbols))

    def _read(self, one: CompilerPass, workspace: Workspace) -> Preprocessed:
        argv = self._commands().compiler("umbrella.cu" if one.nvcc else "umbrella.cpp")
        if one.nvcc:
            argv += ["-x", "cu", "-Xcompiler=-dD,-dI", f"-arch=sm_{one.arch}" if one.arch else "-U__CUDA_ARCH__"]
        else:
            argv += ["-x", "c++", "-dD", "-dI"]
        argv += ["-DKEVAL_WITH_CUDA"] if self.toolchain.cuda else []
        _run(workspace, [*argv, "-E", str(support.HERE / "umbrella.h"), "-o", "umbrella.ii"])
        return Preprocessed(
            (workspace.folder / "umbrella.ii").read_text(errors="replace"), self.toolchain.torch_includes
        )

    def _commands(self) -> Commands:
        return Commands(self.toolchain, BuildRequest(files={}, units=(), cuda=self.toolchain.cuda is not None))

    @contextlib.contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        with work_folder(self.cache_dir) as folder:
            yield Workspace(folder, timeout=_TIMEOUT_S, read=(), hidden=())


_SHARED: dict[str, Preparation] = {}
_SHARED_LOCK = threading.Lock()


def shared(cache_dir: Path, toolchain: Toolchain) -> Preparation:
    """Loading the indexes takes about as long as a build, so all the builders of a process use the same ones."""
    with _SHARED_LOCK:
        return _SHARED.setdefault(toolchain.folder, Preparation(cache_dir, toolchain))


def _run(workspace: Workspace, argv: Sequence[str]) -> None:
    (result,) = workspace.run(argv)
    if result.returncode:
        raise Gap(headline(result.output))
