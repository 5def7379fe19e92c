"""One of torch's declarations, as a slice shows it."""

import functools
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kevalcli.build.thin import cuts, syntax
from kevalcli.build.thin.header_index import namespace_of
from kevalcli.build.thin.mentions import Mention, mentions
from kevalcli.build.thin.syntax import Declaration
from kevalcli.core.cpp import without_literals

if TYPE_CHECKING:
    from kevalcli.build.thin.lookup import HeaderLookup

_PURE = re.compile(r"(\)|const|noexcept)\s*=\s*0\s*;")
_INLINE = re.compile(r"\binline\b|__attribute__\(\((__)?always_inline(__)?\)\)")


@dataclass(eq=False)
class Node:
    """A declaration in a namespace, or a member of a class."""

    lookup: "HeaderLookup"
    declaration: Declaration
    file: int
    scopes: tuple[str, ...]
    parent: "Node | None" = None
    start: int = 0
    """Its offset in the preprocessed text."""
    order: int = 0

    @property
    def namespace(self) -> str:
        return namespace_of(self.scopes)

    @property
    def is_template(self) -> bool:
        return "template" in self.declaration.traits or bool(self.parent and self.parent.is_template)

    @functools.cached_property
    def classes(self) -> frozenset[str]:
        """The classes whose members a plain name in this declaration can mean: its own, their bases, and outer ones."""
        found = set(self.lookup.family(self.owner)) if self.owner else set()
        if self.declaration.kind == "class":
            found.update(*map(self.lookup.family, syntax.WORD.findall(self.declaration.head)))
        return frozenset(found.union(self.parent.classes if self.parent else ()))

    @property
    def is_opaque(self) -> bool:
        is_listed = self.declaration.kind == "class" and cuts.OPAQUE.intersection(self.declaration.names)
        return bool(is_listed) and not self.lookup.wide

    @property
    def extends_std(self) -> bool:
        """Other libraries' templates use these unseen, and without them would quietly take a default."""
        if self.parent:
            return self.parent.extends_std
        if self.namespace != "std" or "hash" in self.declaration.names:
            return False
        is_trait = "specialised" in self.declaration.traits and "numeric_limits" not in self.declaration.names
        return is_trait or bool(cuts.rare_group_of_file(self.lookup.index.files[self.file]))

    @property
    def is_field(self) -> bool:
        return bool(self.parent) and self.declaration.kind == "variable" and "static" not in self.declaration.traits

    @functools.cached_property
    def is_precompiled(self) -> bool:
        declaration, file = self.declaration, self.lookup.index.files[self.file]
        if self.parent and self.owner in cuts.INSTANTIATED:
            return not self.lookup.wide and cuts.is_precompiled(declaration, file)
        if self.parent and cuts.STILL_DECLARED.get(self.owner) in declaration.names:
            return cuts.is_precompiled(declaration, file)
        if self.owner in cuts.OPAQUE or (self.parent and self.parent.parent and self.parent.owner in cuts.OPAQUE):
            return False
        if self.parent and "virtual" in declaration.traits and _PURE.search(self.parent.declaration.text):
            return False  # Nothing in the support library would keep an abstract class's table of virtual functions.
        internal = "namespace" in self.scopes or (not self.parent and "static" in declaration.traits)
        return not internal and not self.is_template and cuts.is_precompiled(declaration, file)

    @functools.cached_property
    def members(self) -> list["Node"]:
        declaration = self.declaration
        if declaration.kind != "class" or not declaration.body:
            return []
        # Assertions stay where they can reject a template argument that the submission chose.
        asserts = self.is_template and not cuts.INSTANTIATED.intersection(declaration.names)
        return [
            Node(self.lookup, member, self.file, self.scopes, self, self.start + offset)
            for offset, member, _ in syntax.members(declaration)
            if (asserts or member.kind != "assertion")
            and (not self.is_opaque or cuts.STILL_DECLARED.get(declaration.names[0]) in member.names)
        ]

    @functools.cached_property
    def member_names(self) -> dict[str, bool]:
        """For each, whether any overload can be used from outside the class."""
        names: dict[str, bool] = {}
        is_private = bool(re.search(r"\bclass\b", syntax.outline(self.declaration.head)))
        for member in (node.declaration for node in self.members):
            is_private = member.text.startswith("private") if member.kind == "access" else is_private
            if "friend" not in member.traits:
                names |= {name: names.get(name, False) or not is_private for name in member.names}
        return names

    @functools.cached_property
    def text(self) -> str:
        """As it appears in a slice. For a class with members, only what precedes the brace."""
        declaration = self.declaration
        if self.is_opaque and declaration.body:
            return re.split(r"\bfinal\b|(?<!:):(?!:)", declaration.head)[0] + ("" if self.members else ";")
        if self.members:
            return declaration.head
        if self.is_precompiled:
            return "" if declaration.owner else f"{_INLINE.sub('', syntax.signature(declaration))};"
        if declaration.kind == "function" and not declaration.body and "=" not in syntax.outline(declaration.text):
            return _INLINE.sub("", declaration.text)  # Its definition may be in the support library.
        return declaration.text

    @functools.cached_property
    def mentions(self) -> frozenset[Mention]:
        text, declaration = self.text, self.declaration
        if declaration.kind == "enum":  # Its enumerators are not uses of the types that they are named after.
            text = re.sub(r"(?<=[{,])\s*\w+", "", text)
        elif declaration.kind == "function" and not declaration.owner:  # Nor is a function's own name a call.
            text = re.sub(rf"\b{re.escape(declaration.names[0])}\s*\(", "(", text, count=1)
        return mentions(text)

    @functools.cached_property
    def owner(self) -> str:
        """The class that this is a member of."""
        if self.parent:
            return self.parent.declaration.names[0]
        return "" if self.declaration.owner in self.lookup.by_last_part else self.declaration.owner

    @functools.cached_property
    def signature_words(self) -> set[str]:
        is_function = self.declaration.kind == "function"
        head = syntax.signature(self.declaration) if is_function else self.declaration.head
        return set(syntax.WORD.findall(without_literals(head)))
