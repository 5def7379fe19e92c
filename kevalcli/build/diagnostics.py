"""The compilers' and the linker's output as typed errors.

GCC, nvcc and ld give their errors no codes, so this is the one place that knows their wording, under LC_ALL=C.
"""

import itertools
import re
from dataclasses import dataclass
from enum import Enum, auto

_CONTEXT_LINES = 40
_LOCATION = r"(?P<file>[^\s:(][^:(]*)(?:\((?P<nvcc_line>\d+)\)|:(?P<gcc_line>\d+)(?::\d+)?)"
_LOCATED = re.compile(rf"{_LOCATION}: (?P<fatal>fatal |catastrophic )?error(?: #[\w-]+)?: (?P<text>.*)")
_UNLOCATED = re.compile(
    r"(?:(?P<tool>nvcc|ptxas|nvlink|fatbinary)\b.*?\b(?:error|(?P<fatal>fatal)) *: |(?:\S+: )?(?:fatal )?error: "
    r"|.*?(?=undefined reference|multiple definition|cannot find -l))(?P<text>.+)"
)
_ORIGIN = re.compile(
    r"([^\s:]+):(\d+)(?::\d+:\s+required from here|:\d+: note: in expansion|[:,]$)|line (\d+) of (\S+)"
)
_UNRESOLVED = re.compile(r"undefined reference to [`'](\w+)")


class ErrorCode(Enum):
    """An error may have several, or none."""

    FATAL = auto()
    """The tool could not go on, as for want of a file or of memory."""
    PTX = auto()
    """From the assembler, so the front end had no complaint."""
    REDEFINED = auto()
    NO_HEADER = auto()
    UNDECLARED = auto()
    NO_MEMBER = auto()
    OF_A_STRUCT = auto()
    """With `NO_MEMBER`: it was looked for in a type, and not in a namespace."""
    PUNCTUATION = auto()
    CONVERSION = auto()
    INCOMPLETE_TYPE = auto()
    LOOK_UP = auto()
    """Any error that a declaration more, of a name or a constructor, might mend."""
    NO_LIBRARY = auto()
    DEFINED_TWICE = auto()
    """In two objects."""


_NAME = r"""['"]((?:[\w:]*::)?\w+)['"]"""
# A group holds the name that the error is about.
_WORDING = {
    ErrorCode.REDEFINED: rf"^redefinition of |^function {_NAME} has already been defined",
    ErrorCode.NO_HEADER: r"^(\S+): No such file or directory",
    ErrorCode.UNDECLARED: rf"^identifier {_NAME} is undefined"
    rf"|^{_NAME} (?:was not declared in this scope|does not name a type|has not been declared)",
    ErrorCode.NO_MEMBER: rf"^.* has no member (?:named )?{_NAME}"
    rf"|^{_NAME} (?:is not a member of|in namespace '.*' does not name a)",
    ErrorCode.OF_A_STRUCT: r"^(?:class |'(?:const )?struct )",
    ErrorCode.PUNCTUATION: r"""^expected (?:a "\W"|a member name|'\W' before)""",
    ErrorCode.CONVERSION: r"conver(?:t|sion)|incompatible",
    ErrorCode.INCOMPLETE_TYPE: r"incomplete",
    ErrorCode.LOOK_UP: r"incomplete|undefined|declared|member|brace|\{",
    ErrorCode.NO_LIBRARY: r"^cannot find -l",
    ErrorCode.DEFINED_TWICE: r"^multiple definition of [`'](\w+)",
}


@dataclass(frozen=True, kw_only=True)
class Diagnostic:
    text: str
    codes: frozenset[ErrorCode]
    name: str
    """The header, identifier or symbol that it is about, where a code says that there is one."""
    file: str = ""
    line: int = 0
    origins: tuple[tuple[str, int], ...] = ()
    """Other places that the compiler named for it: where the template was used, or the header included."""
    details: tuple[str, ...] = ()
    """nvcc gives the types of a call's arguments on lines of their own."""

    @property
    def recurs(self) -> bool:
        """Whether the source alone causes it, so that installing something or trying again cannot mend it."""
        in_the_source = self.line > 0 or not self.codes.isdisjoint((ErrorCode.PTX, ErrorCode.DEFINED_TWICE))
        return in_the_source and ErrorCode.FATAL not in self.codes


def errors(log: str) -> list[Diagnostic]:
    """The errors of nvcc, ptxas, GCC and the linker, in order, without repeats."""
    lines = [line[:2000] for line in log.splitlines()]
    found = []
    for index, line in enumerate(lines):
        if match := _LOCATED.match(line):
            after, before = lines[index + 1 : index + _CONTEXT_LINES], lines[max(index - _CONTEXT_LINES, 0) : index]
            found.append(_located(match, after if match["nvcc_line"] else before[::-1] + after, after))
        elif (match := _UNLOCATED.match(line)) and "ld returned" not in line:
            codes, name = _decoded(match)
            found.append(Diagnostic(text=match["text"].strip(), codes=codes, name=name))
    unique: dict[tuple[str, str, int], Diagnostic] = {}
    for error in found:
        unique.setdefault((error.text, error.file, error.line), error)
    return list(unique.values())


def unresolved_symbols(link_log: str) -> list[str]:
    return _UNRESOLVED.findall(link_log)


def without_unresolved(link_log: str) -> str:
    """Also without the lines that name the function which an error is in."""
    lines = link_log.splitlines(keepends=True)
    return "".join(line for line in lines if not re.search("undefined reference|in function", line))


def _located(match: re.Match[str], near: list[str], after: list[str]) -> Diagnostic:
    origins = (origin for text in near for origin in _ORIGIN.findall(text))
    own_lines = itertools.takewhile(lambda text: not _LOCATED.match(text), after)
    details = tuple(text.strip() for text in own_lines if re.match(r"\s+\w+ types? (are|is): ", text))
    codes, name = _decoded(match, details)
    return Diagnostic(
        text=match["text"],
        codes=codes,
        name=name,
        file=match["file"],
        line=int(match["nvcc_line"] or match["gcc_line"]),
        origins=tuple((origin[0] or origin[3], int(origin[1] or origin[2])) for origin in origins),
        details=details,
    )


def _decoded(line: re.Match[str], details: tuple[str, ...] = ()) -> tuple[frozenset[ErrorCode], str]:
    """Its codes, and the name that it is about."""
    text = "\n".join([line["text"].strip(), *details])
    found = {code: match for code, wording in _WORDING.items() if (match := re.search(wording, text))}
    marks = {ErrorCode.FATAL: line["fatal"], ErrorCode.PTX: line.groupdict().get("tool") == "ptxas"}
    names = (group for match in found.values() for group in match.groups() if group)
    return frozenset((*found, *(code for code, holds in marks.items() if holds))), next(names, "")
