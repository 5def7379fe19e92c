"""The comments, literals and includes of a C++ or CUDA source."""

import re

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^>"\n]+)[>"]', re.MULTILINE)
# An unclosed literal runs to the end, so that no text is searched twice.
LITERAL = "|".join(
    [
        r'R"(?P<fence>\w{0,16})\((?s:.*?)(?:\)(?P=fence)"|\Z)',
        r'"(?:\\(?s:.)|[^"\\\n])*"?',
        r"'(?:\\.[^'\n]{0,9}|[^'\\\n])'",
    ]
)
_LITERAL = re.compile(LITERAL)
_COMMENT = re.compile(rf"{LITERAL}|//(?:.*\\\n)*.*|/\*(?s:.*?)(?:\*/|\Z)")


def without_comments(source: str) -> str:
    """Lines keep their numbers."""
    return _COMMENT.sub(lambda found: found[0] if found[0][0] != "/" else " " + "\n" * found[0].count("\n"), source)


def without_literals(source: str) -> str:
    return _LITERAL.sub('""', source)


def included(source: str) -> set[str]:
    """The headers that its `#include` directives name."""
    return {header for _, header in INCLUDE.findall(without_comments(source))}
