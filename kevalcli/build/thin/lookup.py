"""A header index made ready for look-ups. One is shared by all the builds of a process."""

import functools
import threading
from collections import defaultdict
from collections.abc import Iterator

from kevalcli.build.thin.conditions import conditions
from kevalcli.build.thin.header_index import HeaderIndex, is_own, namespace_of
from kevalcli.build.thin.node import Node

_NO_VALUES = ("std", "at::_ops", "at::native", "at::meta")
"""The classes that torch has in these are traits and tags, and many share a name with a function."""

IN_USE = threading.Lock()
"""Hold it to walk any lookup's nodes. They are made on first use and told apart by identity, and from Python 3.12
`cached_property` lets two threads each make their own. A slice would then lack members, even virtual ones."""


class HeaderLookup:
    def __init__(self, index: HeaderIndex, *, wide: bool = False) -> None:
        """A wide lookup makes none of the cuts that can leave a valid source without something that it needs."""
        self.index = index
        self.wide = wide
        self.ids = {name: file for file, name in enumerate(index.files)}
        self.by_name: dict[str, list[Node]] = defaultdict(list)
        self.unnamed: list[Node] = []
        """What no use of a plain name leads to, such as operators, and members defined outside their class."""
        self.directives: list[Node] = []
        self.types: set[str] = set()
        self.by_last_part: dict[str, set[str]] = defaultdict(set)
        for namespace in {namespace_of(one.scopes) for one in index.declared} | {"std"}:
            self.by_last_part[namespace.rpartition("::")[2]].add(namespace)
        self.nodes = [
            Node(self, one.declaration, one.file, one.scopes, None, one.start, order)
            for order, one in enumerate(index.declared)
        ]
        for node in self.nodes:
            declaration = node.declaration
            if declaration.kind == "directive":
                self.directives.append(node)
            elif declaration.kind == "alias" and "operator" in declaration.names:
                continue  # The operator is found through the namespace of its arguments.
            elif "operator" in declaration.names or node.owner or node.extends_std:
                self.unnamed.append(node)
            else:
                for name in declaration.names:
                    self.by_name[name].append(node)
            if declaration.kind in ("class", "enum") and node.namespace not in _NO_VALUES:
                self.types.update(declaration.names[:1])
        self.enums = {name for node in self.nodes if node.declaration.kind == "enum" for name in node.declaration.names}
        self.outermost: dict[str, set[int]] = defaultdict(set)
        """The files that open each namespace at global scope."""
        for file, scopes in {(one.file, one.scopes) for one in index.declared}:
            self.outermost[namespace_of(scopes).partition("::")[0]].add(file)
        self.conditions = functools.cache(conditions)
        self.family = functools.cache(self._family)
        self.reach = functools.cache(self._reach)
        self.seen_from = functools.cache(self._seen_from)
        self.included_by = functools.cache(self._included_by)
        self.provider = functools.cache(self._provider)

    @functools.cached_property
    def widened(self) -> "HeaderLookup":
        return HeaderLookup(self.index, wide=True)

    def _family(self, name: str) -> frozenset[str]:
        """A class or alias, and every class that it may inherit members from."""
        found, pending = {name}, [name]
        while pending:
            for node in self.by_name.get(pending.pop(), ()):
                if node.declaration.kind in ("class", "alias"):
                    new = {word for word in node.signature_words if word in self.by_name} - found
                    found |= new
                    pending += new
        return frozenset(found)

    def used_by(self, directive: Node) -> str:
        """The whole name of the namespace in a `using namespace`."""
        name, outer = directive.declaration.names[0], directive.namespace.split("::")
        candidates = ("::".join([*outer[:depth], name]) for depth in range(len(outer), 0, -1))
        known = self.by_last_part.get(name.rpartition("::")[2], set()) - {directive.namespace}
        return next((candidate for candidate in candidates if candidate in known), name.removeprefix("::"))

    def _reach(self, namespace: str) -> frozenset[str]:
        """The namespaces that `namespace::name` searches."""
        used = (self.used_by(node) for node in self.directives if node.namespace == namespace)
        return frozenset({namespace}).union(*map(self.reach, used))

    def _seen_from(self, namespace: str) -> frozenset[str]:
        """The namespaces that a plain name inside `namespace` searches."""
        outer = self.seen_from(namespace.rpartition("::")[0]) if namespace else frozenset()
        return outer | self.reach(namespace)

    def _included_by(self, header: int) -> frozenset[int]:
        found, pending = {header}, [header]
        while pending:
            new = set(self.index.includes[pending.pop()]) - found
            found |= new
            pending += new
        return frozenset(found)

    def _provider(self, file: int, header: int) -> tuple[int, str] | None:
        """The size and name of the smallest system header that brings in `file`, among those that `header` includes."""
        choices = (public for public in self.index.public if public in self.included_by(header))
        sized = (
            (
                sum(self.index.sizes[part] for part in self.included_by(public) - self.index.given),
                self.index.public[public],
            )
            for public in choices
            if file in self.included_by(public)
        )
        return min(sized, default=None)

    def system_headers(self, header: int) -> Iterator[str]:
        """All that torch's own files include under `header`."""
        own = (file for file in sorted(self.included_by(header)) if is_own(self.index.files[file]))
        targets = dict.fromkeys(target for file in own for target in self.index.includes[file])
        return (self.index.public[target] for target in sorted(targets) if target in self.index.public)

    def has_word(self, word: str, files: frozenset[int]) -> bool:
        return any(f" {word} " in self.index.words[file] for file in files)
