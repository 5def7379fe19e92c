"""Keeps text from a submission as text, wherever it is shown."""

import re

from kevalcli.core.text import UNSAFE_CHARACTERS

_UNSAFE = re.compile(f"[{UNSAFE_CHARACTERS}]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_BACKTICKS = re.compile(r"`+")


def plain(text: str) -> str:
    """Spell out control characters. Newlines and tabs stay; a compiler's colour codes are dropped."""
    if not text.replace("\n", "").isprintable():  # Most texts are, and this test is far quicker than the patterns.
        text = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], _COLOUR.sub("", text.replace("\r\n", "\n")))
    return text.replace("##[", "##\\[")  # GitHub's runner obeys "##[command]" anywhere in a line of a job's log.


def one_line(text: str, limit: int = 1000) -> str:
    line = " ".join(plain(text[: 8 * limit]).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def clip(text: str, limit: int) -> str:
    """Keep both ends of a long text: a compiler's first error is at the top, and a traceback's cause at the bottom."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[len(text) - half :]}"


def markdown_code(text: str, limit: int = 300) -> str:
    """A code span for a table cell. Unlike backslash escapes, it also stops GitHub's autolinks and @mentions."""
    line = one_line(text, limit)
    if not line:
        return ""
    # Parsers disagree on whether a pipe after two backslashes ends the cell, so no backslash may touch one.
    line = line.replace("\\|", "\\ |").replace("|", "\\|")
    fence = "`" * (1 + max(map(len, _BACKTICKS.findall(line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"
