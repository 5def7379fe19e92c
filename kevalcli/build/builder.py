"""The one writer of the build cache. It never imports torch."""

import contextlib
import dataclasses
import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from kevalcli.build import routes, toolchain
from kevalcli.build.cache import Cache
from kevalcli.build.commands import Commands, arch_flags
from kevalcli.build.diagnostics import errors
from kevalcli.build.folders import work_folder
from kevalcli.build.gather import folders_in
from kevalcli.build.outcome import BuildOutcome, BuildStatus
from kevalcli.build.request import BuildRequest, InvalidRequest
from kevalcli.build.self_check import check_compilers, check_driver
from kevalcli.build.thin.prepare import CompilerPass, Gap, passes_for, shared
from kevalcli.build.thin.route import Unproven, thin
from kevalcli.build.toolchain import Toolchain, Unavailable
from kevalcli.build.workspace import OutOfTime, Unrepeatable, Workspace
from kevalcli.sandbox.policy import SandboxPolicy
from kevalcli.store.headers import describe_includes, hash_includes

MAX_LOG_CHARACTERS = 200_000
_MOST_FOLDERS = 32


class Builder:
    """Safe to share between threads, and to use beside other processes on one cache."""

    def __init__(
        self,
        cache_dir: Path,
        *,
        arch: str | None,
        route: Literal["auto", "stock"] = "auto",
        timeout: float = 600,
        lineinfo: bool = False,
        hidden: Sequence[Path] = (),
        progress: Callable[[str], None] | None = None,
    ) -> None:
        self.cache_dir = cache_dir.resolve()
        self.arch = arch
        self.route = route
        self.timeout = timeout
        self.lineinfo = lineinfo
        self.hidden = tuple(hidden)
        self.progress = progress or (lambda line: None)
        self._cache = Cache(self.cache_dir)
        self._toolchain: Toolchain | None = None
        self._lock = threading.Lock()

    def build(self, request: BuildRequest) -> BuildOutcome:
        """Whatever goes wrong is in the outcome. Equal requests that arrive together are built once."""
        key = ""
        try:
            request.validate()
            commands = Commands(self._tools(), request, arch_flags(request, self.arch), self.lineinfo and request.cuda)
            commands.toolchain.torch_flags(request.cuda)
            if request.cuda:
                check_driver(commands.toolchain)
            includes = describe_includes(request.files.values(), self._installed_folders(commands))
            key = self._key(commands, includes)
            if (found := self._cache.get(key)) is None:
                with self._cache.locked(key):
                    found = self._cache.get(key) or self._compile(key, commands)
            return msgspec.structs.replace(found, includes=includes)
        except InvalidRequest as error:
            return BuildOutcome(key, "failed", log=f"error: {error}", reason=str(error), cuda=request.cuda)
        except Unavailable as error:
            return BuildOutcome(key, "unavailable", reason=str(error), cuda=request.cuda)
        except OSError as error:
            return BuildOutcome(key, "machine_error", reason=f"the build cache failed: {error}", cuda=request.cuda)

    def check(self, *, cuda: bool) -> None:
        """Raises `Unavailable`, with the cause, if this machine can build no C++ extension, or no CUDA one."""
        tools = self._tools()
        tools.torch_flags(cuda)
        if cuda:
            check_driver(tools)
        check_compilers(self.cache_dir, tools, self.arch, cuda=cuda)

    def warm(self) -> None:
        """Do the one-time preparation now. Raises `Unavailable` where there is no compiler."""
        tools = self._tools()
        if self.route == "auto":
            try:
                shared(self.cache_dir, tools).lookups(self._usual_passes(tools), self.progress)
            except Gap as gap:
                self.progress(f"Builds will take the slow stock route, because {gap}")

    def load_ahead(self) -> None:
        """Read what the first build will need, which takes a second. What goes wrong here is left to that build."""
        with contextlib.suppress(Unavailable, Gap, OSError):
            if self.route == "auto":
                shared(self.cache_dir, tools := self._tools()).load(self._usual_passes(tools))

    def export_build(self, key: str) -> bytes:
        """Raises KeyError for a build that was not cached."""
        return self._cache.pack(key)

    def import_build(self, blob: bytes) -> None:
        """Add an entry that another machine exported. Raises ValueError for a damaged one."""
        outcome, library = Cache.unpack(blob)
        with self._cache.locked(outcome.key):
            if self._cache.get(outcome.key) is None:
                self._cache.put(outcome, library)

    def _tools(self) -> Toolchain:
        with self._lock:
            if self._toolchain is None or not self._toolchain.wheel_libraries.exists():  # Or cleared since.
                self._toolchain = toolchain.load(self.cache_dir)
            return self._toolchain

    def _usual_passes(self, tools: Toolchain) -> list[CompilerPass]:
        flags = arch_flags(BuildRequest(files={}, units=(), cuda=True), self.arch)
        return passes_for(flags) if tools.cuda else []

    def _installed_folders(self, commands: Commands) -> list[str]:
        """Those that a request names, if the compiler may read them. torch's own headers follow its version."""
        request, torch_dir = commands.request, os.path.realpath(commands.toolchain.torch_dir)
        named = [*request.include_dirs, *folders_in((*request.cflags, *request.cuda_cflags))]
        folders = [Path(os.path.realpath(path)) for path in named[:_MOST_FOLDERS] if os.path.isabs(path)]
        folders = [folder for folder in folders if not folder.is_relative_to(torch_dir)]
        if not folders:
            return []
        roots = {*map(Path, SandboxPolicy(hidden=self.hidden).readable())} - {Path("/proc"), Path("/sys")}
        return [str(folder) for folder in folders if roots & {folder, *folder.parents}]

    def _key(self, commands: Commands, includes: str) -> str:
        request = msgspec.structs.replace(commands.request, arch_list="")  # Its effect is in the flags.
        parts = (request, commands.arch_flags, commands.lineinfo, self.route, commands.toolchain.identity)
        return hashlib.sha256(msgspec.json.encode((*parts, hash_includes(includes)), order="sorted")).hexdigest()

    def _compile(self, key: str, commands: Commands) -> BuildOutcome:
        with work_folder(self.cache_dir) as folder:
            read = [Path(commands.toolchain.folder)]
            workspace = Workspace(folder, timeout=self.timeout, read=read, hidden=self.hidden)

            def outcome(status: BuildStatus, route: str, log: str, reason: str) -> BuildOutcome:
                log = log.replace(f"{folder}/", "")[:MAX_LOG_CHARACTERS]
                return BuildOutcome(
                    key,
                    status,
                    route,
                    workspace.seconds,
                    log=log,
                    reason=reason,
                    cuda=commands.request.cuda,
                    cpu_seconds=workspace.cpu_seconds,
                )

            try:
                workspace.write(commands.request.files)
                compiled = self._take_route(commands, workspace)
            except OutOfTime as error:
                return outcome("timeout", "", "", str(error))
            except Unrepeatable as error:
                return outcome("failed", "", f"error: {error}", str(error))
        status: BuildStatus = "failed" if compiled.library is None else "built"
        result = outcome(status, compiled.route, compiled.log, compiled.reason)
        if compiled.library is None:
            check_compilers(self.cache_dir, commands.toolchain, self.arch, cuda=commands.request.cuda)
            if not any(error.recurs for error in errors(compiled.log)):
                return result  # Installing something, or trying again, may mend it.
        return self._cache.put(result, compiled.library or b"")

    def _take_route(self, commands: Commands, workspace: Workspace) -> routes.Compilation:
        if self.route == "stock":
            return routes.stock(commands, workspace)
        try:
            return thin(commands, shared(self.cache_dir, commands.toolchain), workspace, self.progress)
        except Gap as gap:
            reason, suspects = str(gap), gap.units if isinstance(gap, Unproven) else ()
        except (LookupError, RecursionError) as error:  # Headers or sources of a shape that the slicer never met.
            reason, suspects = f"the thin route failed with {error!r}", ()
        compiled = routes.stock(commands, workspace, suspects)
        if suspects and compiled.library is None:
            reason = "only torch's whole headers could confirm the error"
        return dataclasses.replace(compiled, reason=reason)
