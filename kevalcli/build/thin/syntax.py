"""Just enough C++ syntax to cut preprocessed text into declarations, and to say what each one declares."""

import functools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from kevalcli.core.cpp import LITERAL, without_literals

Kind = Literal["class", "enum", "alias", "variable", "function", "macro", "directive", "assertion", "access"]

WORD = re.compile(r"\b[A-Za-z_]\w*")

_STRUCTURE = re.compile(rf"[(){{}};]|{LITERAL}")
_BRACE = re.compile(rf"[{{}}]|{LITERAL}")
_GAP = re.compile(r"(?:[\s;]+|#.*)*")
_ACCESS = re.compile(r"(?:public|protected|private)\s*:")
_SCOPE = re.compile(r'(?:inline\s+)?namespace\b[^=]*$|extern\s*"C(?:\+\+)?"\s*$')
_OPERATOR = re.compile(r"\boperator\b\s*(?:\(\s*\)|[^\s\w(:][^\s(]*(?=\s*[(;<])|[^(;]*)")
_POINTER_NAME = re.compile(r"\(\s*[\w:]*\s*\*\s*(?:const\s+)?(\w+)\s*\)\s*(?=\()\(")
_ATTRIBUTE = re.compile(r"\b(?:__attribute__|alignas|__asm__|__declspec)\s*§|\[\[.*?\]\]|\b__extension__\b", re.DOTALL)
_SPECIFIER = re.compile(r"\b(decltype|__typeof__|typeof|noexcept|explicit|requires|throw)\s*§")
_DECLARATOR = r"(?:\b(\w+)\s*¤?\s*::\s*)?(~\w+|\b\w+)\s*(¤)?\s*"
_FUNCTION = re.compile(rf"{_DECLARATOR}§")
_CLASS = re.compile(
    rf"(?:friend\s+)?(?:class|struct|union)\b\s*(?:(?:\w*::)*?{_DECLARATOR})?(?:final\s*)?(?::(?!:)[^¶]*)?¶?\s*;?$"
)
_INITIALISERS = re.compile(r"§[^:]*(?<!:):(?!:).*[\w¤]\s*$", re.DOTALL)


class Declaration(msgspec.Struct, frozen=True, array_like=True, gc=False):
    kind: Kind
    text: str
    names: tuple[str, ...] = ()
    """Every operator, conversions included, is named `operator`."""
    body: int = 0
    """Where the body opens in `text`, or 0."""
    owner: str = ""
    """The class in `void Owner::name() {}`."""
    traits: tuple[str, ...] = ()
    """Keywords such as `template`, `virtual` and `static`, and `specialised`."""

    @property
    def head(self) -> str:
        return self.text[: self.body] if self.body else self.text


class Statement(NamedTuple):
    start: int
    declaration: Declaration
    scopes: tuple[str, ...]
    """What stands before the brace of each namespace or `extern "C"` block around it."""


_TRAITS = ("template", "virtual", "override", "final", "static", "friend", "constexpr", "consteval", "auto", "typedef")


def statements(text: str, start: int = 0, end: int | None = None) -> Iterator[Statement]:
    """The declarations of a file, or of a class's body."""
    end = len(text) if end is None else end
    scopes: tuple[str, ...] = ()
    while (start := _GAP.match(text, start, end).end()) < end:  # type: ignore[union-attr]
        if text[start] == "}":
            scopes, start = scopes[:-1], start + 1
        elif access := _ACCESS.match(text, start):
            yield Statement(start, Declaration("access", access[0]), scopes)
            start = access.end()
        else:
            stop, body = _statement_end(text, start, end)
            if text[stop - 1] == "{":
                scopes += (" ".join(text[start : stop - 1].split()),)
            else:
                yield Statement(start, _declaration(text[start:stop], body and body - start), scopes)
            start = stop


def members(declaration: Declaration) -> Iterator[Statement]:
    return statements(declaration.text, declaration.body + 1, declaration.text.rindex("}"))


def closing_brace(text: str, opening: int) -> int:
    """The offset just after the brace that closes the one at `opening`."""
    depth = 0
    for token in _BRACE.finditer(text, opening):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return token.end()
    return len(text)


def signature(function: Declaration) -> str:
    """A function's head, without a constructor's initialisers."""
    depth, seen = 0, False
    for token in re.finditer(rf"[()]|::?|{LITERAL}", function.head):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        seen = seen or token[0] == ")"
        if token[0] == ":" and seen and not depth:
            return function.head[: token.start()]
    return function.head


@functools.lru_cache(maxsize=64)
def outline(text: str) -> str:
    """`text` with each (...) as §, each {...} as ¶ and each <...> as ¤, and without attributes."""
    text = re.sub(r"#.*", "", without_literals(text)).replace("->", "→")
    text = _POINTER_NAME.sub(r" \1 [] (", _OPERATOR.sub("operator", text)) if "(" in text else text
    text = re.sub(r" >= | <= |<<|[=!]=", " ", text)
    for pattern, mark in ((r"\([^()]*\)", "§"), (r"\{[^{}]*\}", "¶"), (r"<[^<>]*>", "¤")):
        count = 1
        while count:
            text, count = re.subn(pattern, mark, text)
    return re.sub(r"\[[^][]*\]", "[]", _SPECIFIER.sub(r"\1", _ATTRIBUTE.sub(" ", text))).strip()


def _statement_end(text: str, start: int, end: int) -> tuple[int, int]:
    """Where the statement at `start` ends, and where its body opens. A namespace ends at its opening brace."""
    position, depth, body = start, 0, 0
    while token := _STRUCTURE.search(text, position, end):
        position, mark = token.end(), token[0]
        depth += {"(": 1, ")": -1}.get(mark, 0)
        if mark == ";" and depth <= 0:
            return position, body
        if mark == "{":
            head = text[start : token.start()]
            if not depth and _SCOPE.match(head):
                return position, 0
            position = closing_brace(text, token.start())
            if not depth:
                shape = outline(head)
                is_function = "§" in shape and not re.search(r"=|\[\] §|requires$", shape)
                if is_function and not _INITIALISERS.search(shape):
                    return position, token.start()
                body = body or (0 if is_function or shape.endswith("requires") else token.start())
    return end, body


def _declaration(text: str, body: int) -> Declaration:
    is_definition = body and text.endswith("}")
    shape = (
        outline(text[:body])
        if is_definition
        else outline(f"{text[:body]}{{}}{text[text.rindex('}') + 1 :]}" if body else text)
    )
    words = WORD.findall(shape.partition("=")[0])
    traits = tuple(trait for trait in _TRAITS if trait in words)
    traits += ("specialised",) if re.match(r"template\s*<\s*>", text) else ()
    shape = re.sub(r'^(?:template\s*¤\s*|extern\s*""\s*)+', "", shape)

    def made(kind: Kind, *names: str, owner: str | None = None, arguments: str | None = None) -> Declaration:
        extra = ("specialised",) if arguments and "specialised" not in traits else ()
        return Declaration(kind, text, tuple(filter(None, names)), body, owner or "", traits + extra)

    if shape.startswith("static_assert") or re.match(r"(extern\s+)?template\b", shape):
        return made("assertion")  # An explicit instantiation declares nothing either.
    if found := re.match(r"using\s+namespace\s+([\w:]+)", shape):
        return made("directive", found[1])
    if re.match(r"(using|namespace|concept)\b", shape):
        return made("alias", *WORD.findall(re.sub(r"\[.*", "", shape.partition("=")[0]))[-1:])
    if re.match(r"(typedef\s+)?enum\b", shape):
        scoped = re.search(r"enum\s+(class|struct)\b", shape)
        tags = re.findall(r"enum\s+(?:class\s+|struct\s+)?(\w+)", shape) + WORD.findall(shape.partition("¶")[2])
        is_field = "typedef" not in traits and re.search(r"¶\s*\w", shape)
        return made("variable" if is_field else "enum", *tags, *([] if scoped or not body else enumerators(text, body)))
    if found := _CLASS.match(shape):
        return made("class", found[2], owner=found[1], arguments=found[3]) if found[2] else made("variable")
    before = re.split("[=→]", shape)[0]
    if "typedef" not in traits and not re.search(r"\[\] §|§\s*[§[]", before) and (found := _FUNCTION.search(before)):
        is_variable = not body and "constexpr" in traits and not re.search(r"§\s*(const|noexcept|=|→)", shape)
        kind: Kind = "variable" if is_variable and found[2] != "operator" else "function"
        return made(kind, found[2], owner=found[1], arguments=found[3])
    tags = re.findall(r"\b(?:class|struct|union)\s+(\w+)[^¶]*¶", shape)
    declarators = [
        re.sub(r"\[.*|=.*|(?<!:):(?!:)\s*\d.*|[¶§;\s]+$", "", part, flags=re.DOTALL) for part in shape.split(",")
    ]
    ends = [end for declarator in declarators if (end := re.search(rf"{_DECLARATOR}$", declarator))]
    owner, arguments = (ends[0][1], ends[0][3]) if ends else (None, None)
    return made(
        "alias" if "typedef" in traits else "variable",
        *(end[2] for end in ends),
        *tags,
        owner=owner,
        arguments=arguments,
    )


def enumerators(text: str, body: int) -> list[str]:
    members = outline(text[body + 1 : text.rindex("}")].replace(">>", " ")).split(",")
    return [found[0] for member in members if (found := WORD.search(member))]
