"""The code in a model's reply. Everything else is blanked, so that line numbers stay those of the file."""

import builtins
import re
import textwrap
from itertools import pairwise
from typing import NamedTuple

from kevalcli.core.notices import Code, Notice
from kevalcli.core.syntax import analyse, parses
from kevalcli.formats.text import declaring_utf8
from kevalcli.intake.entry_points import definition_of

_MARKS = ("```", "~~~", "</think", "<code>", "</code>", "<answer>", "</answer>")
_FENCE = re.compile(r"(?:`{3,}|~{3,})[ \t]*(?:[\w{][^`]*)?|</think(?:ing)?>|</?(?:code|answer)>")
_FENCE_AT_END = re.compile(r"(?:(?<!`)`{3,}[\w+#.-]*|</think(?:ing)?>|</code>|</answer>)$")
_END_OF_REASONING = re.compile(r"</think(?:ing)?>[ \t]*")
_END_TOKENS = re.compile(r"(?:(?:<[|\uff5c][^\s<>]{1,40}[|\uff5c]>|</s>|<(?:eos|pad|end_of_turn)>)\s*)+")
_MAX_TRIES = 20  # Bounds the parsing that a file made of fences can cause.


class Cleaned(NamedTuple):
    text: str
    notices: tuple[Notice, ...] = ()

    def changed(self, text: str, what: str) -> "Cleaned":
        return Cleaned(text, (*self.notices, Notice(Code.CLEANED, what)))


class _Block(NamedTuple):
    start: int
    """The index of its first line."""
    code: str

    @property
    def stop(self) -> int:
        return self.start + self.code.count("\n") + 1


def clean(text: str, wanted: tuple[str, ...]) -> Cleaned:
    """Undo what a chat or a web page does to code. Text that is valid Python stays as it is."""
    code = Cleaned(text)
    if (bare := _END_TOKENS.sub(_blank_if_last, text)) != text and not parses(text):
        code = code.changed(bare, "a chat template's end token was removed")
    code = _unfence(code, wanted)
    if "\xa0" in code.text and not parses(code.text) and parses(spaced := code.text.replace("\xa0", " ")):
        return code.changed(spaced, "no-break spaces were read as spaces")
    if code.text.lstrip("\n")[:1] == " " and not parses(code.text) and parses(flush := textwrap.dedent(code.text)):
        return code.changed(flush, "every line was indented, and the common indentation was removed")
    return code


def _blank_if_last(tokens: re.Match[str]) -> str:
    """Those that end the reply or follow a fence. Any others may be part of the code."""
    is_last = tokens.end() == len(tokens.string) or tokens.string.endswith(_MARKS, 0, tokens.start())
    return "\n" * tokens[0].count("\n") if is_last else tokens[0]


def _unfence(reply: Cleaned, wanted: tuple[str, ...]) -> Cleaned:
    """Keep the last block that defines one of the `wanted` names, and the earlier blocks that it needs."""
    text = reply.text
    if not any(mark in text for mark in _MARKS) or parses(text):
        return reply
    start = _start_of_answer(text, definition_of(wanted))
    first = text.count("\n", 0, start)
    lines = [""] * first + text[start:].split("\n")
    fences = [i for i, line in enumerate(lines) if _FENCE.fullmatch(line.strip()) or _ends_in_fence(line)]
    if not fences and not start:
        return reply
    # What lies outside the fences is a candidate too: a reply often lacks its first or its last fence.
    blocks = [_between(lines, a, b) for a, b in pairwise([first - 1, *fences, len(lines)])]
    # Beside a block that defines the name, one that imports it is an example of its use.
    is_defined = any(definition_of(wanted, imports=False).search(block.code) for block in blocks)
    main = _main_block(lines, fences, blocks, definition_of(wanted, imports=not is_defined))
    if main is None:
        return reply
    kept = _with_needs(main, [block for block in blocks if block.stop <= main.start][-_MAX_TRIES:])
    cleaned = [""] * len(lines)
    for block in kept:
        cleaned[block.start : block.stop] = block.code.split("\n")
    spans = " and ".join(f"{block.start + 1}-{block.stop}" for block in kept)
    return reply.changed(
        declaring_utf8("\n".join(cleaned)), f"markdown fences or prose were removed; only lines {spans} were used"
    )


def _start_of_answer(text: str, definition: re.Pattern[str]) -> int:
    """Past a model's reasoning, if the code follows it: a draft in there must not stand in for a broken answer."""
    end = max((mark.end() for mark in _END_OF_REASONING.finditer(text)), default=0)
    return end if definition.search(text[end:]) else 0


def _ends_in_fence(line: str) -> bool:
    return ("```" in line or "</" in line) and _FENCE_AT_END.search(line.rstrip()) is not None


def _between(lines: list[str], first: int, last: int) -> _Block:
    body = lines[first + 1 : last]
    if last < len(lines) and not _FENCE.fullmatch(closing := lines[last].strip()) and not closing[-1].isalnum():
        body.append(_FENCE_AT_END.sub("", lines[last].rstrip()))  # The fence is stuck to the last line of code.
    code = "\n".join(body)
    return _Block(first + 1, textwrap.dedent(code) if code.lstrip("\n")[:1] in (" ", "\t") else code)


def _main_block(
    lines: list[str], fences: list[int], blocks: list[_Block], definition: re.Pattern[str]
) -> _Block | None:
    defining = [block for block in blocks if definition.search(block.code)][-_MAX_TRIES:]
    # A fence within a string or a docstring cuts the code apart, so the outermost pair is tried as well.
    whole = [_between(lines, fences[0], fences[-1])] if len(fences) > 2 else []
    for block in (*whole, *reversed(defining)):
        if definition.search(block.code) and parses(block.code):
            return block
    if defining:
        return defining[-1]  # Its syntax error is the one worth reporting.
    fenced = [block for block in blocks[1::2] if block.code.strip()]
    return max(fenced, key=lambda block: len(block.code), default=None)


def _with_needs(main: _Block, earlier: list[_Block]) -> list[_Block]:
    """An earlier draft binds nothing that the final code lacks, so it stays out."""
    try:
        module = analyse(main.code)
    except SyntaxError:
        return [main]
    kept, binds, reads = [main], module.binds.union(dir(builtins)), module.reads
    for block in reversed(earlier):
        if reads <= binds:
            break
        try:
            module = analyse(block.code)
        except SyntaxError:
            continue
        if module.binds & (reads - binds):
            kept.insert(0, block)
            binds, reads = binds | module.binds, reads | module.reads
    return kept
