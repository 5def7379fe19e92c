"""Tells the errors that the real headers would give too from those that a gap in a slice may have caused.

The compilers give their errors no codes, so their wording is matched, under LC_ALL=C. An error that is not recognised
costs only time: the stock route then gives the verdict.
"""

import re

from kevalcli.build.messages import Diagnostic, errors
from kevalcli.build.thin.mentions import mentions
from kevalcli.build.thin.unit import Unit
from kevalcli.core.cpp import without_comments, without_literals

_NAME = r"""['"](?:[\w:]*::)?(\w+)['"]"""
_UNDECLARED = re.compile(
    rf"identifier {_NAME} is undefined|{_NAME} (?:was not declared in this scope|does not name a type"
    r"|has not been declared)"
)
_NOT_A_MEMBER = re.compile(
    rf".* has no member (?:named )?{_NAME}|{_NAME} (?:is not a member of|in namespace '.*' does not name a)"
)
_ABOUT_HEADERS = re.compile(
    r"\b(?:at|c10|torch|caffe2|std|pybind11|py|keval\w*|thrust|__half\w*|__nv_\w+)\b|incomplete"
)
_ABOUT_CUTS = re.compile(
    r"incomplete|\bstd\b(?!::nullptr_t)|List|Impl|Half|BFloat|Sym|undefined|declared|member|brace|\{"
)
_PLAIN_USE = re.compile(r"\b(?:torch|at)::Tensor\b(?!\s*[(:{])|\.(?:data_ptr<[\w ]+>|size|numel|dim)(?=\()")
_PUNCTUATION = re.compile(r"""expected (a "\W"|a member name|'\W' before)""")
_STATEMENT_LINES = 40


def is_the_submissions(log: str, unit: Unit) -> bool:
    """Whether the first error of a thin compile is certain to stop a stock compile as well."""
    found = errors(log)
    if not found:
        return False
    error = found[0]
    if not error.file:
        return bool(re.search(r"^ptxas\b.*(error|fatal)", log, re.MULTILINE))  # The front end had no complaint.
    if re.match(r"redefinition of .*(PyInit|keval_fill)_|function \"PyInit_\w+\" has already been defined", error.text):
        return True
    if error.file not in unit.commands.request.files or not unit.sees_no_more_than_indexed:
        return False
    if missing := re.match(r"(\S+): No such file or directory", error.text):
        return missing[1] in unit.source  # A header of torch's would have been met as a gap before.
    if undeclared := _UNDECLARED.match(error.text):
        return _is_unknown(undeclared[1] or undeclared[2], unit, qualified="::" in undeclared[0])
    if absent := _NOT_A_MEMBER.match(error.text):
        is_plain_struct = re.match(r"(class |'(const )?struct )", error.text) and not _ABOUT_HEADERS.search(error.text)
        return bool(is_plain_struct) or _is_unknown(absent[1] or absent[2], unit, qualified=True)
    statement = _PLAIN_USE.sub(" + ", _statement_at(error, unit))
    if _PUNCTUATION.match(error.text):  # A missing template or macro could derail the parser, but nothing else.
        return not re.search(r"\w<|\b(?:AT|C10|TORCH|HANDLE)_\w+", statement.replace("<<<", " "))
    message = " ".join([error.text, *error.details])
    if re.search("conver(t|sion)|incompatible", error.text):  # No slice leaves out a conversion to or from a tensor.
        message = re.sub(r"\b(at|torch)::Tensor\b", "", message)
    return not _ABOUT_HEADERS.search(message) and not _uses_headers(statement, unit)


def may_yield_to_a_wide_slice(log: str, unit: Unit) -> bool:
    """Whether the first error speaks of something that a narrow slice leaves out. If not, a wide one is time lost."""
    return any(
        error.file not in unit.commands.request.files or _ABOUT_CUTS.search(" ".join([error.text, *error.details]))
        for error in errors(log)[:1]
    )


def _is_unknown(name: str, unit: Unit, *, qualified: bool) -> bool:
    """Whether no header that the stock route would have read can declare `name` where the source looks for it."""
    for library in unit.libraries.values():
        if library.has_word(name, unit.visible_in(library)):
            opens_namespaces = "namespace" in unit.words
            found_by_argument = re.search(rf"\b{name}\s*\(", unit.source) and name in library.by_name
            if qualified or opens_namespaces or found_by_argument or name in library.view.global_words:
                return False
    return True


def _statement_at(error: Diagnostic, unit: Unit) -> str:
    lines = without_comments(unit.commands.request.files[error.file]).split("\n")
    before = without_literals("\n".join(lines[max(error.line - _STATEMENT_LINES, 0) : error.line - 1]))
    return " ".join([re.split(r";|\)\s*\{", before)[-1], *lines[error.line - 1 : error.line]])


def _uses_headers(statement: str, unit: Unit) -> bool:
    """Whether it calls a method, names something in a namespace, or uses a function, type or macro of torch's."""
    for word, qualifier, called in mentions(statement):
        kinds = {node.declaration.kind for node in unit.library.by_name.get(word, ())} - {"variable"}
        if (called if qualifier == "." else qualifier is not None) or (kinds and (called or word[0].isupper())):
            return True
    return False
