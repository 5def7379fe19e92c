"""Read an extension's sources and local headers into a request that holds no trace of where they lay."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from kevalcli.build.request import (
    MAX_FILES,
    MAX_TEXT_BYTES,
    PLACEHOLDER_NAME,
    BuildRequest,
    InvalidRequest,
    split_flags,
)
from kevalcli.core.cpp import INCLUDE

LOCAL = "local"
"""The folder, inside the build folder, of the files that the submission did not pass as strings."""

_PATH_OPTION = re.compile(r"-I|-isystem|-iquote|--include-path|--system-include|-include|--pre-include")
_NAME_THAT_MATTERS = re.compile(r"(?<!PYBIND11_MODULE\()\bTORCH_EXTENSION_NAME\b")


def gather(
    *,
    name: str,
    sources: Sequence[Path],
    cflags: Sequence[str],
    cuda_cflags: Sequence[str],
    ldflags: Sequence[str],
    include_dirs: Sequence[str],
    with_cuda: bool | None,
    scratch: Path,
    inline_folder: Path,
) -> BuildRequest:
    """Sources in `inline_folder` were written by `load_inline`. Headers are taken from `scratch` or beside a source."""
    sources = [Path(os.path.abspath(source)) for source in sources]
    roots = [scratch, *(source.parent for source in sources)]

    def is_local(path: str | Path) -> bool:
        return any(Path(os.path.abspath(path)).is_relative_to(root) for root in roots)

    host, device = _Flags.parse(cflags, is_local), _Flags.parse(cuda_cflags, is_local)
    folders = [Path(os.path.abspath(str(folder).strip())) for folder in (*include_dirs, *host.folders, *device.folders)]
    texts = _read_with_headers([*sources, *host.headers, *device.headers], list(filter(is_local, folders)), roots)

    own = [path for path in texts if not path.is_relative_to(inline_folder)]
    used = [folder for folder in folders if is_local(folder) and any(path.is_relative_to(folder) for path in own)]
    base = os.path.commonpath([*(path.parent for path in own), *used]) if own else ""

    def relative(path: Path) -> str:
        if path.is_relative_to(inline_folder):
            return str(path.relative_to(inline_folder))
        return str(Path(LOCAL, path.relative_to(base)))

    searched = [
        relative(folder) if folder in used else str(folder)
        for folder in folders
        if folder in used or not is_local(folder)
    ]
    name_matters = not name.isidentifier() or any(map(_NAME_THAT_MATTERS.search, texts.values()))
    return BuildRequest(
        files={relative(path): text for path, text in texts.items()},
        units=tuple(map(relative, sources)),
        cflags=host.placed(relative),
        cuda_cflags=device.placed(relative),
        ldflags=tuple(flag.strip().replace(str(scratch), ".") for flag in ldflags if flag.strip()),
        include_dirs=tuple(dict.fromkeys(searched)),
        cuda=any(source.suffix in (".cu", ".cuh") for source in sources) if with_cuda is None else bool(with_cuda),
        name=name if name_matters else PLACEHOLDER_NAME,
        arch_list=os.environ.get("TORCH_CUDA_ARCH_LIST", ""),
    )


def folders_in(flags: Sequence[str]) -> list[str]:
    """The absolute folders that these flags add to the search for headers."""
    return _Flags.parse(flags, is_local=lambda _: True).folders


class _Flags(NamedTuple):
    """A compiler's flags, apart from the paths in them that differ from run to run."""

    words: tuple[str, ...]
    folders: list[str]
    headers: list[Path]
    """Those that `-include` puts before each source."""

    @classmethod
    def parse(cls, flags: Sequence[str], is_local: Callable[[str], bool]) -> "_Flags":
        try:
            pending = split_flags(flags)
        except InvalidRequest:  # the builder reports it
            return cls(tuple(flags), [], [])
        words, folders, headers = [], [], []
        while pending:
            word = pending.pop(0)
            pair = f"{word}{pending[0]}" if pending and _PATH_OPTION.fullmatch(word) else ""
            match = re.fullmatch(rf"({_PATH_OPTION.pattern})=?(/.*)", pair or word)
            if match is None or not (match[1] == "-I" or is_local(match[2])):
                words.append(shlex.quote(word))
                continue
            del pending[: bool(pair)]
            if match[1] in ("-include", "--pre-include"):
                headers.append(Path(os.path.abspath(match[2])))
            else:
                folders.append(match[2])
        return cls(tuple(words), folders, headers)

    def placed(self, relative: Callable[[Path], str]) -> tuple[str, ...]:
        """The flags for the build folder, in which each header lies at `relative(header)`."""
        return (*self.words, *(word for path in self.headers for word in ("-include", shlex.quote(relative(path)))))


def _read_with_headers(sources: Sequence[Path], folders: Sequence[Path], roots: Sequence[Path]) -> dict[Path, str]:
    texts: dict[Path, str] = {}
    pending = list(sources)
    while pending and len(texts) <= MAX_FILES:
        path = pending.pop(0)
        if path in texts:
            continue
        with path.open(encoding="utf-8", errors="replace") as file:
            texts[path] = file.read(MAX_TEXT_BYTES + 1)
        for bracket, header in INCLUDE.findall(texts[path]):
            searched = [path.parent, *folders] if bracket == '"' else folders
            candidates = (Path(os.path.abspath(folder / header)) for folder in searched)
            found = next((candidate for candidate in candidates if os.path.isfile(candidate)), None)
            if found and any(found.is_relative_to(root) for root in roots):
                pending.append(found)
    return texts
