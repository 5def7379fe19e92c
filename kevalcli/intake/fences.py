"""The code in a model's reply. Everything else is blanked, so that line numbers stay those of the file."""

import builtins
import re
import textwrap
from itertools import accumulate, product
from typing import NamedTuple

from kevalcli.core.notices import Code, Notice
from kevalcli.core.syntax import analyse, parses
from kevalcli.formats.text import declaring_utf8
from kevalcli.intake.entry_points import definition_of

_MARKS = ("```", "~~~", "</think", "<code>", "</code>", "<answer>", "</answer>")
_SPACE = r"[^\S\n]*"
_CLOSING_TAG = r"</(?:think|thinking|code|answer)>"
_TAG = rf"(?:<code>|<answer>|{_CLOSING_TAG})"
_END_OF_LINE = rf"(?:\s*{_TAG}){{0,4}}{_SPACE}$"
_TAGS_BEFORE_CODE = re.compile(rf"^(?:[^\n\"#=(<]*[:.](?={_SPACE}<\w))?{_SPACE}(?:{_TAG}{_SPACE}){{1,4}}", re.MULTILINE)
_FENCES = (
    rf"^{_SPACE}(?:{_TAG}\s*){{0,4}}(?:`{{3,}}|~{{3,}})(?:[ \t]*[\w{{][^`\n]*$|{_END_OF_LINE})",  # a line of its own
    rf"^.*(?<!`)```+[\w+#.-]*\w{_SPACE}$",  # after prose
    _TAGS_BEFORE_CODE.pattern,
    rf"(?:(?<!`)```+[\w+#.-]*|{_CLOSING_TAG}){_END_OF_LINE}",  # stuck to the last line of code
)
_FENCE = re.compile(f"({'|'.join(_FENCES)})", re.MULTILINE)
_WORDS_AFTER_TAG = re.compile(rf"</(?:code|answer)>((?:(?!{_TAG}|```).)+)$", re.MULTILINE)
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


class _Parts:
    """A text cut at its fences, which are the parts with odd indices. It begins at the line `first`."""

    def __init__(self, text: str, first: int) -> None:
        self._parts = _FENCE.split(text)
        self._lines = list(accumulate((part.count("\n") for part in self._parts), initial=first))
        self.blocks = [self.joined(i, i) for i in range(len(self._parts) // 2 + 1)]

    def joined(self, first: int, last: int) -> _Block:
        """These blocks and all that is between them."""
        text = "".join(self._parts[2 * first : 2 * last + 1])
        code = text.removeprefix("\n").removesuffix("\n")
        is_indented = code.lstrip("\n")[:1] in (" ", "\t")
        return _Block(self._lines[2 * first] + text.startswith("\n"), textwrap.dedent(code) if is_indented else code)


def clean(text: str, wanted: tuple[str, ...]) -> Cleaned:
    """Undo what a chat or a web page does to code. Text that is valid Python stays as it is."""
    code = Cleaned(text)
    if (bare := _END_TOKENS.sub(_blank_if_last, text)) != text and not parses(text):
        code = code.changed(bare, "a chat template's end token was removed")
    code = _code_in(code, wanted)
    if "\xa0" in code.text and not parses(code.text) and parses(spaced := code.text.replace("\xa0", " ")):
        return code.changed(spaced, "no-break spaces were read as spaces")
    if code.text.lstrip("\n")[:1] == " " and not parses(code.text) and parses(flush := textwrap.dedent(code.text)):
        return code.changed(flush, "every line was indented, and the common indentation was removed")
    return code


def _blank_if_last(tokens: re.Match[str]) -> str:
    """Those that end the reply or follow a fence. Any others may be part of the code."""
    is_last = tokens.end() == len(tokens.string) or tokens.string.endswith(_MARKS, 0, tokens.start())
    return "\n" * tokens[0].count("\n") if is_last else tokens[0]


def _code_in(reply: Cleaned, wanted: tuple[str, ...]) -> Cleaned:
    """Words after the last closing tag on its line are prose, unless they turn out to be in a string or a comment."""
    code, text = _unfence(reply, wanted), reply.text
    tag = _WORDS_AFTER_TAG.match(text, max(text.rfind("</code>"), text.rfind("</answer>"), 0))
    if tag is None or (tag[0] in code.text and parses(code.text)):
        return code
    shorter = text[: tag.start(1)] + text[tag.end() :]
    cut = _unfence(reply._replace(text=shorter), wanted)
    return cut if cut.text != shorter and parses(cut.text) else code


def _unfence(reply: Cleaned, wanted: tuple[str, ...]) -> Cleaned:
    """Keep the last block that defines one of the `wanted` names, and the earlier blocks that it needs."""
    text = reply.text
    if not any(mark in text for mark in _MARKS) or parses(text):
        return reply
    start = _start_of_answer(text, definition_of(wanted))
    parts = _Parts(text[start:], text.count("\n", 0, start))
    blocks = parts.blocks  # What lies outside the fences counts too: a reply often lacks its first or its last fence.
    if len(blocks) == 1 and not start:
        return reply
    # Beside a block that defines the name, one that imports it is an example of its use.
    is_defined = any(definition_of(wanted, imports=False).search(block.code) for block in blocks)
    main = _main_block(parts, definition_of(wanted, imports=not is_defined))
    if main is None:
        return reply
    kept = _with_needs(main, [block for block in blocks if block.stop <= main.start][-_MAX_TRIES:])
    cleaned = [""] * (text.count("\n") + 1)
    for block in kept:
        cleaned[block.start : block.stop] = block.code.split("\n")
    spans = " and ".join(f"{block.start + 1}-{block.stop}" for block in kept)
    return reply.changed(
        declaring_utf8("\n".join(cleaned)), f"markdown fences or prose were removed; only lines {spans} were used"
    )


def _start_of_answer(text: str, definition: re.Pattern[str]) -> int:
    """Past a model's reasoning, if the code follows it: a draft in there must not stand in for a broken answer."""
    end = max((mark.end() for mark in _END_OF_REASONING.finditer(text)), default=0)
    return end if definition.search(_TAGS_BEFORE_CODE.sub("", text[end:])) else 0


def _main_block(parts: _Parts, definition: re.Pattern[str]) -> _Block | None:
    blocks = parts.blocks
    defining = [i for i, block in enumerate(blocks) if definition.search(block.code)][-_MAX_TRIES:]
    if defining:
        # A fence within a string or a comment cuts the code apart, so wider pairs around it are tried first.
        firsts, lasts = range(1, defining[-1] + 1), range(len(blocks) - 2, defining[-1] - 1, -1)
        pairs = [*product(_ends_of(firsts), _ends_of(lasts)), *((i, i) for i in reversed(defining))]
        candidates = (parts.joined(*pair) for pair in dict.fromkeys(pairs))
        # Where none parses, the last one's syntax error is the one worth reporting.
        return next((c for c in candidates if definition.search(c.code) and parses(c.code)), blocks[defining[-1]])
    fenced = [block for block in blocks[1::2] if block.code.strip()]
    return max(fenced, key=lambda block: len(block.code), default=None)


def _ends_of(indices: range) -> list[int]:
    return [*indices[:3], *indices[3:][-3:]]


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
