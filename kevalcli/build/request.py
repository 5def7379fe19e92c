"""Everything that one build depends on, as text."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

import msgspec

PLACEHOLDER_NAME = "keval_extension"
"""Stands for the extension's name wherever that cannot matter, so that equal sources share one build."""

MAX_FILES = 512
MAX_TEXT_BYTES = 16 << 20
MAX_FLAG_BYTES = 64 << 10

_FILE_NAME = re.compile(r"(?:(?![-@])[^\x00-\x1f\x7f/\\\"$`]{1,120}(?:/(?!$)|$)){1,16}")


class InvalidRequest(ValueError):
    """No compiler is started for this request. The message says why."""


class BuildRequest(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    files: dict[str, str]
    """The text of every source and local header, by its path relative to the build folder."""
    units: tuple[str, ...]
    """The files to compile."""
    cflags: tuple[str, ...] = ()
    cuda_cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    cuda: bool = False
    name: str = PLACEHOLDER_NAME
    arch_list: str = ""
    """TORCH_CUDA_ARCH_LIST as the submission left it. Only a variant of the device's own, such as 9.0a, is obeyed."""

    def is_cuda_unit(self, unit: str) -> bool:
        return self.cuda and unit.endswith((".cu", ".cuh"))

    def validate(self) -> None:
        """Raise `InvalidRequest` unless the files can be written safely and the flags can be parsed."""
        if not self.units:
            raise InvalidRequest("the extension has no source file")
        if max(len(self.files), len(self.units)) > MAX_FILES:
            raise InvalidRequest(f"the extension has more than {MAX_FILES} files")
        if sum(map(len, self.files.values())) > MAX_TEXT_BYTES:
            raise InvalidRequest(f"the extension's sources exceed {MAX_TEXT_BYTES >> 20} MiB")
        for name in self.files:
            path = PurePosixPath(name)
            if not _FILE_NAME.fullmatch(name) or {".", ".."} & set(name.split("/")):
                raise InvalidRequest(f"{name[:200]!r} is not a plain relative file name")
            if len(name.encode()) > 1000 or any(len(part.encode()) > 200 for part in path.parts):
                raise InvalidRequest(f"the file name {name[:60]!r}... is too long")
            if any(str(folder) in self.files for folder in path.parents):
                raise InvalidRequest(f"{name!r} lies inside another file")
        for unit in self.units:
            if unit not in self.files:
                raise InvalidRequest(f"the source {unit[:200]!r} is not among the files")
        words = (*self.cflags, *self.cuda_cflags, *self.ldflags, *self.include_dirs, self.name, self.arch_list)
        if sum(len(word) + 1 for word in words) > MAX_FLAG_BYTES:
            raise InvalidRequest(f"the compiler flags exceed {MAX_FLAG_BYTES >> 10} KiB")
        if any("\0" in word for word in words):
            raise InvalidRequest("a compiler flag holds a NUL character")
        for flags in (self.cflags, self.cuda_cflags, self.ldflags):
            split_flags(flags)


def split_flags(flags: Sequence[str]) -> list[str]:
    """torch joins flags into a shell command, so an empty one vanishes and one with a space becomes two."""
    try:
        return shlex.split(" ".join(flags))
    except ValueError as error:
        raise InvalidRequest(f"the compiler flags cannot be parsed: {error}") from None
