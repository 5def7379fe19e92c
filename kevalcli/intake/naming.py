"""KernelBench's ways to name a problem and a submission."""

import re
from pathlib import PurePath
from typing import NamedTuple

_N = r"(\d{1,9})"
_LEVEL = re.compile(rf"level[_-]?{_N}", re.IGNORECASE)
_FLAT = re.compile(rf"level_{_N}_problem_{_N}(?:_sample_{_N})?(?:_kernel)?")
_NESTED = re.compile(rf"problem_{_N}(?:_sample_{_N})?(?:_kernel)?")
_ID = re.compile(rf"(?:(?:level|l)?[_-]?{_N}(?:[/:]|[/_]?p|[/_]problem_?))?{_N}(?:-{_N})?", re.IGNORECASE)


class FileName(NamedTuple):
    level: int
    number: int
    sample: int | None


class Ids(NamedTuple):
    """`L1/23`, `L1/20-29`, or `23` in any level."""

    level: int | None
    numbers: range


def level_of(folder: str) -> int | None:
    match = _LEVEL.fullmatch(folder)
    return int(match[1]) if match else None


def bare_path(text: str) -> str:
    """A problem's name or path as any system writes it, with `/` and without `.py`."""
    return text.replace("\\", "/").removesuffix(".py")


def number_of(stem: str) -> int | None:
    match = re.match(rf"{_N}_", stem)
    return int(match[1]) if match else None


def parse_file_name(path: PurePath) -> FileName | None:
    if match := _FLAT.fullmatch(path.stem):
        return FileName(int(match[1]), int(match[2]), int(match[3]) if match[3] else None)
    if (match := _NESTED.fullmatch(path.stem)) and (level := level_of(path.parent.name)) is not None:
        return FileName(level, int(match[1]), int(match[2]) if match[2] else None)
    return None


def parse_ids(text: str) -> Ids | None:
    match = _ID.fullmatch(text)
    if match is None:
        return None
    return Ids(int(match[1]) if match[1] else None, range(int(match[2]), int(match[3] or match[2]) + 1))
