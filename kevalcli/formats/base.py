"""What a benchmark's reader offers, and what all of them need to write Python."""

import ast
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from kevalcli.core.sources import Benchmark, Problem, Submission
from kevalcli.formats.text import Unreadable, printable, read_text

MAX_JSON_BYTES = 32 << 20

_Type = TypeVar("_Type")


class Header(NamedTuple):
    """What a solution's file says about itself."""

    problem: str = ""
    """The only problem that it is for."""
    hint: str = ""
    """A name for its problem, which counts where its folders give none."""
    variant: str = ""
    """What follows the name of its task in the name of its problem, such as "_backward"."""
    name: str = ""
    author: str = ""
    sources: tuple[str, ...] = ()
    """The paths of its files, which are no submissions themselves where they lie beside it."""
    error: str = ""
    """Why it cannot be read far enough to name its problem."""


class Interface(NamedTuple):
    """What an author is asked for."""

    wanted: str
    """Completes "Write ..."."""
    entry_points: tuple[str, ...]
    """The functions by which a Python file offers its code."""
    file: str
    function: str
    """The reference that stands in for the first entry point, in that file of the problem's FILES."""


class Format(NamedTuple):
    marks: Callable[[Path], bool]
    """Whether a file is the main one of a problem."""
    read: Callable[[list[Path]], list[Problem]]
    """The problems of such files. One that is broken is read as a refusal, and costs the others nothing."""
    interface: Interface
    suffixes: frozenset[str]
    """Those of solutions that are not Python."""
    header: Callable[[Path, str], Header | None]
    """From a file's path and text. None if it is no solution."""
    adapt: Callable[[Submission], Submission]
    """Turns a solution's text into a submission that keval can call. Raises Unreadable."""


def read_json(path: Path, kind: type[_Type]) -> _Type:
    return parse_json(read_text(path, MAX_JSON_BYTES), kind)


def parse_json(text: str, kind: type[_Type]) -> _Type:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        raise Unreadable(f"does not have the expected form: {error}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise Unreadable(f"is not valid JSON: {error}") from None


def converted(value: object, kind: type[_Type]) -> _Type:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise Unreadable(f"does not have the expected form: {error}") from None


def problem_at(path: Path, source: str, benchmark: Benchmark) -> Problem:
    return Problem(name=benchmark.name, source=source, path=printable(str(path)), benchmark=benchmark)


def refused(path: Path, benchmark: Benchmark, why: str) -> Problem:
    """A problem that gives each of its submissions the status `problem_error`, with this cause."""
    source = f"from kevalcli.formats.runtime import Unsupported\n\nreference = None\nraise Unsupported({why!r})\n"
    return problem_at(path, source, msgspec.structs.replace(benchmark, refusal=why))


def block(text: str) -> str:
    """A string literal that keeps its lines, so that a person can read the code in it."""
    escaped = text.replace("\\", "\\\\").replace("\r", "\\r").replace("\0", "\\0").replace("'''", r"\'\'\'")
    return "'''\\\n" + escaped.removesuffix("\n") + "\n'''"


@functools.lru_cache(maxsize=16)
def files_in(source: str) -> dict[str, str]:
    """The benchmark's own modules that a written problem holds in FILES, of which a submission may get copies."""
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id="FILES")], value=value):
                return dict(ast.literal_eval(value))
    return {}


def literal(value: list[Any] | dict[str, Any]) -> str:
    """Python source for a list or a dict of plain values, with one item a line."""
    if isinstance(value, dict):
        return "{\n" + "".join(f"    {key!r}: {item!r},\n" for key, item in value.items()) + "}"
    return "[\n" + "".join(f"    {item!r},\n" for item in value) + "]"


def spelled(axes: dict[str, Any]) -> str:
    """A workload's name, in the form that keval gives to one without."""
    parts = {
        key: "x".join(map(str, value)) if isinstance(value, list | tuple) else value for key, value in axes.items()
    }
    return ",".join(f"{key}={value}" for key, value in parts.items())[:280] or "default"


def uses_cutlass(headers: set[str]) -> bool:
    return any(header.startswith(("cutlass/", "cute/")) for header in headers)
