"""The names that a piece of C++ uses, and how it uses each."""

import re
from typing import NamedTuple

from kevalcli.core.cpp import without_literals

_TOKEN = re.compile(r"[A-Za-z_]\w*|::|->|\d[\w.']*|\.\.\.|\S")
_KEYWORDS_BEFORE_SCOPE = frozenset(
    {"return", "throw", "case", "const", "constexpr", "using", "else", "new", "typename"}
)


class Mention(NamedTuple):
    word: str
    qualifier: str | None
    """The word before `::`: empty for the global scope, `.` after an object or a template's arguments, else None."""
    called: bool
    """Whether it may name a function. Most other uses of a function's name are variables of that name."""


def mentions(text: str) -> frozenset[Mention]:
    tokens = ["", "", *(token for token in _TOKEN.findall(without_literals(text)) if token != "template"), ""]
    found = set()
    for index in range(2, len(tokens) - 1):
        word, before, after = tokens[index], tokens[index - 1], tokens[index + 1]
        if not word.isidentifier() or word == "operator":
            continue
        qualifier = None
        if before in (".", "->") and after != "::":
            qualifier = "."
        elif before == "::":
            scope = tokens[index - 2]
            is_name = scope.isidentifier() and scope not in _KEYWORDS_BEFORE_SCOPE
            qualifier = scope if is_name else "." if scope in (">", ")") else ""
        address_taken = before == "&" and tokens[index - 2] in ("(", ",", "=", "return")
        found.add(Mention(word, qualifier, after != "::" and (after in ("(", "<") or address_taken)))
        if qualifier == "." and before == "->" and tokens[index - 2] in (")", "const", "noexcept"):
            found.add(Mention(word, None, False))  # Perhaps a return type.
        elif qualifier == "." and before == "::" and tokens[index - 2] == ")":
            found.add(Mention(word, "", True))  # Perhaps a cast or a condition, then a global name.
    return frozenset(found)
