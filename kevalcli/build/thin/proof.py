"""Tells the errors that the real headers would give too from those that a gap in a slice may have caused."""

import re

from kevalcli.build.diagnostics import Diagnostic, ErrorCode, errors
from kevalcli.build.thin.mentions import mentions
from kevalcli.build.thin.unit import Unit
from kevalcli.core.cpp import without_comments, without_literals

_HEADERS_NAME = re.compile(r"\b(?:at|c10|torch|caffe2|std|pybind11|py|keval\w*|thrust|__half\w*|__nv_\w+)\b")
_CUT_TYPE = re.compile(r"\bstd\b(?!::nullptr_t)|List|Impl|Half|BFloat|Sym")
_MODULES_FUNCTION = re.compile(r"(PyInit|keval_fill)_")
_PLAIN_USE = re.compile(r"\b(?:torch|at)::Tensor\b(?!\s*[(:{])|\.(?:data_ptr<[\w ]+>|size|numel|dim)(?=\()")
_STATEMENT_LINES = 40


def is_the_submissions(log: str, unit: Unit) -> bool:
    """Whether the first error of a thin compile is certain to stop a stock compile as well."""
    found = errors(log)
    if not found:
        return False
    error, codes = found[0], found[0].codes
    if not error.file:
        return any(ErrorCode.PTX in one.codes for one in found)
    if ErrorCode.REDEFINED in codes and _MODULES_FUNCTION.search(error.text):
        return True
    if error.file not in unit.commands.request.files or not unit.sees_no_more_than_indexed:
        return False
    if ErrorCode.NO_HEADER in codes:
        return error.name in unit.source  # A header of torch's would have been met as a gap before.
    _, scope, name = error.name.rpartition("::")
    if ErrorCode.UNDECLARED in codes:
        return _is_unknown(name, unit, qualified=bool(scope))
    if ErrorCode.NO_MEMBER in codes:
        is_plain_struct = ErrorCode.OF_A_STRUCT in codes and not _HEADERS_NAME.search(error.text)
        return is_plain_struct or _is_unknown(name, unit, qualified=True)
    statement = _PLAIN_USE.sub(" + ", _statement_at(error, unit))
    if ErrorCode.PUNCTUATION in codes:  # A missing template or macro could derail the parser, but nothing else.
        return not re.search(r"\w<|\b(?:AT|C10|TORCH|HANDLE)_\w+", statement.replace("<<<", " "))
    quoted = " ".join([error.text, *error.details])
    if ErrorCode.CONVERSION in codes:  # No slice leaves out a conversion to or from a tensor.
        quoted = re.sub(r"\b(at|torch)::Tensor\b", "", quoted)
    return not (ErrorCode.INCOMPLETE_TYPE in codes or _HEADERS_NAME.search(quoted) or _uses_headers(statement, unit))


def may_yield_to_a_wide_slice(log: str, unit: Unit) -> bool:
    """Whether the first error is about something that a narrow slice leaves out. If not, a wide one is time lost."""
    return any(
        error.file not in unit.commands.request.files
        or ErrorCode.LOOK_UP in error.codes
        or _CUT_TYPE.search(" ".join([error.text, *error.details]))
        for error in errors(log)[:1]
    )


def is_the_submissions_link_error(log: str) -> bool:
    """The support library cannot clash with a module's init function, or with a function outside any namespace."""
    return any(
        ErrorCode.NO_LIBRARY in error.codes
        or (ErrorCode.DEFINED_TWICE in error.codes and re.match(r"PyInit_|_Z\d", error.name))
        for error in errors(log)
    )


def _is_unknown(name: str, unit: Unit, *, qualified: bool) -> bool:
    """Whether no header that the stock route would have read can declare `name` where the source looks for it."""
    for lookup in unit.lookups.values():
        if lookup.has_word(name, unit.visible_in(lookup)):
            opens_namespaces = "namespace" in unit.words
            found_by_argument = re.search(rf"\b{name}\s*\(", unit.source) and name in lookup.by_name
            if qualified or opens_namespaces or found_by_argument or name in lookup.index.global_words:
                return False
    return True


def _statement_at(error: Diagnostic, unit: Unit) -> str:
    lines = without_comments(unit.commands.request.files[error.file]).split("\n")
    before = without_literals("\n".join(lines[max(error.line - _STATEMENT_LINES, 0) : error.line - 1]))
    return " ".join([re.split(r";|\)\s*\{", before)[-1], *lines[error.line - 1 : error.line]])


def _uses_headers(statement: str, unit: Unit) -> bool:
    """Whether it calls a method, names something in a namespace, or uses a function, type or macro of torch's."""
    for word, qualifier, called in mentions(statement):
        kinds = {node.declaration.kind for node in unit.lookup.by_name.get(word, ())} - {"variable"}
        if (called if qualifier == "." else qualifier is not None) or (kinds and (called or word[0].isupper())):
            return True
    return False
