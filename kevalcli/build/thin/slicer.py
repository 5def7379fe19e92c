"""Finds the declarations that a source can reach: those that it names, and all that these name in turn.

A name brings all of its overloads, so a call means what it means under torch's whole headers.
"""

import re
from collections import defaultdict

from kevalcli.build.thin import cuts
from kevalcli.build.thin.lookup import HeaderLookup
from kevalcli.build.thin.mentions import Mention, mentions
from kevalcli.build.thin.node import Node

_ROOTS = ("at", "c10", "caffe2", "torch", "torch::headeronly", "at::indexing")
_DEVICE_NAME = re.compile(r'"(cuda|cpu|meta)\b')


class Slice:
    def __init__(self, lookup: HeaderLookup, visible: frozenset[int], source: str) -> None:
        """`source` has no comments."""
        self.lookup = lookup
        self.visible = visible
        self.wide = wide = lookup.wide
        self.nodes: set[Node] = set()
        self.system_names: set[str] = set()
        self._met: set[str] = set()
        self._waiting: dict[str, list[Node]] = defaultdict(list)
        self._pending: list[Node] = []
        self._looked_up: set[tuple[Mention, frozenset[str]]] = set()
        self._aliases = dict(re.findall(r"\bnamespace\s+(\w+)\s*=\s*(?:\w*::)*(\w+)", source))

        self._roots = frozenset({""}).union(*map(lookup.reach, _ROOTS))
        entered = re.findall(r"\bnamespace\s+(?:\w*::)*(\w+)\s*[;{]", source)
        opened = (namespace for name in entered for namespace in self._namespaces(name))
        self.scope = frozenset({""}).union(*map(lookup.seen_from, opened), self._roots if wide else ())
        """The namespaces in which the source's plain names are looked up."""

        for node in (*lookup.directives, *lookup.unnamed):
            self._offer(node)
        if _DEVICE_NAME.search(source):  # It converts to a device by way of a std::string.
            self._meet("~string")
        inherited = frozenset([""] if wide else [])  # A class of the source's own may derive from one of torch's.
        for mention in mentions(source):
            if group := cuts.rare_group(mention.word):
                self._meet(f"~{group}")
            if mention.qualifier is None and entered and not wide:  # A variable can now clash with an operation.
                self._look_up(mention._replace(called=True), self.scope, frozenset())
            # Argument-dependent lookup takes a plain call to the namespaces of its arguments.
            self._look_up(mention, self.scope | self._roots if mention.called else self.scope, inherited)
        while self._pending:
            self._take(self._pending.pop())

    def _take(self, node: Node) -> None:
        declaration = node.declaration
        for member in node.members:
            self._offer(member)
        if declaration.kind == "directive" or node.is_opaque:
            return
        if declaration.kind in ("class", "enum") and not node.parent and declaration.body:
            self._meet(*declaration.names[:1], f"@{node.file}")
        # A macro may paste a name from another macro behind a `c10::`.
        scope = self.scope | self._roots if declaration.kind == "macro" else self.lookup.seen_from(node.namespace)
        for mention in node.mentions:
            if (group := cuts.rare_group(mention.word)) and _may_bring_a_value(node, mention.word, group):
                self._meet(f"~{group}")
            is_hidden = mention.qualifier is None and node.parent and mention.word in node.parent.member_names
            self._look_up(mention, frozenset() if is_hidden and mention.called else scope, node.classes)

    def _look_up(self, mention: Mention, scope: frozenset[str], classes: frozenset[str]) -> None:
        word, qualifier, called = mention
        namespaces = self._namespaces(qualifier) if qualifier else set()
        if qualifier in self.lookup.types:
            classes, called = self.lookup.family(qualifier), True
        elif qualifier is not None:  # The class of an object, an alias or a template's parameter could be any.
            classes = classes | {""} if qualifier and not namespaces else frozenset()
        self._meet(*(f"{owner}.{word}{end}" for owner in classes for end in (("", "(") if called else ("",))))
        if (mention, scope) in self._looked_up:
            return
        self._looked_up.add((mention, scope))
        if word.startswith("unordered_"):
            self._look_up(Mention("hash", "std", called=False), scope, classes)
        if qualifier is None:
            self.system_names.update([word, f"std::{word}"] if "std" in scope else [word])
        else:
            scope = frozenset().union(*map(self.lookup.reach, namespaces if qualifier else [""]))
            self.system_names.update([f"{qualifier}::{word}", f"std::{qualifier}::{word}"] if qualifier else [word])
        for node in self.lookup.by_name.get(word, ()):
            # Most plain uses of a name like `size` or `mean` are variables, and not the operation of that name.
            is_operation = node.declaration.kind == "function" and node.namespace in ("at", "c10", "torch")
            if node.declaration.kind == "macro" or (
                node.namespace in scope and (called or qualifier or not is_operation)
            ):
                self._offer(node)
        if called and qualifier != ".":
            self._meet(f"!{word}")

    def _namespaces(self, last_part: str) -> set[str]:
        return self.lookup.by_last_part.get(self._aliases.get(last_part, last_part), set())

    def _offer(self, node: Node) -> None:
        if node in self.nodes or node.file not in self.visible:
            return
        for condition in self.lookup.conditions(node):
            keys = [condition, node.owner + condition] if condition[0] == "." else [condition]
            if self.wide and "." in condition:  # For a class's friends.
                keys.append(condition.removeprefix(node.owner))
            if self._met.isdisjoint(keys) and not (self.wide and condition[0] == "~"):
                for key in keys:
                    self._waiting[key].append(node)
                return
        self.nodes.add(node)
        self._pending.append(node)

    def _meet(self, *conditions: str) -> None:
        for condition in set(conditions) - self._met:
            self._met.add(condition)
            for node in self._waiting.pop(condition, ()):
                self._offer(node)


def _may_bring_a_value(node: Node, word: str, group: str) -> bool:
    """Whether a declaration's use of a rare type can hand the source a value of it."""
    if word == node.owner or node.is_field or node.declaration.kind == "class":
        return False
    return node.declaration.kind != "function" or word in node.signature_words or group not in cuts.NUMBER_GROUPS
