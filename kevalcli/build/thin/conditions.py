"""When a declaration that no name leads to, or that is costly and seldom used, joins a slice."""

import re

from kevalcli.build.thin import cuts, syntax
from kevalcli.build.thin.node import Node

# Range-based `for`, structured bindings and the standard library use these members without the source naming them.
_PROTOCOL = frozenset({"begin", "end", "data", "size", "type", "value", "value_type", "iterator", "const_iterator"})
_PROTOCOL |= {"iterator_category", "difference_type", "pointer", "reference"}
_CONDITION_OR_BASE = re.compile(r"enable_if|decltype|void_t|requires|conditional|(?<!:):(?!:)| = |->")


def conditions(node: Node) -> tuple[str, ...]:
    """What a slice must hold before it takes this.

    That is a type, `.name` or `.name(` for the use of a member, `!name` for a call, `~group` for a rare type,
    or `@file` for anything else from a file.
    """
    declaration = node.declaration
    name = declaration.names[0] if declaration.names else ""
    is_function = declaration.kind == "function"
    if "friend" in declaration.traits:
        return (*_types(node), *([] if name == "operator" else [f"!{name}" if is_function else name]))
    conditions = [node.owner] if node.owner and not node.parent else []
    if is_function and node.owner and name.lstrip("~") in (node.owner, "operator"):
        conditions += _rare_types(node)
    elif node.owner and _is_used_by_name(node, name):
        is_private = node.parent and not node.parent.member_names[name]
        conditions.append(f"{node.owner if is_private else ''}.{name}{'(' if is_function else ''}")
    elif not node.owner and is_function and (name == "operator" or name in node.lookup.types):
        # A free operator, or a deduction guide. Where its types are nested ones, its file stands for them.
        conditions += _types(node)
        conditions += [f"@{node.file}", *_rare_types(node)] if all(one[0] == "~" for one in conditions) else []
    elif is_function and not node.owner and cuts.is_for_the_dispatcher(node.signature_words):
        conditions.append("~dispatcher")
    if "specialised" in declaration.traits:
        conditions += _types(node) or ([f"@{node.file}"] if node.extends_std else [])
    if not node.owner and node.namespace in ("", "std", "c10_complex_math") and declaration.kind != "macro":
        group = cuts.rare_group_of_file(node.lookup.index.files[node.file])
        conditions += [f"~{group}"] if group else _rare_types(node)
    return tuple(conditions)


def _is_used_by_name(node: Node, name: str) -> bool:
    """False for a member that shapes its class, or that the language or the standard library uses unseen."""
    declaration = node.declaration
    if node.is_field or node.extends_std or not name or (declaration.kind == "enum" and len(declaration.names) > 1):
        return False
    if declaration.kind == "function":
        is_virtual = {"virtual", "override", "final"} & set(declaration.traits)
        return not is_virtual and not (node.is_template and name in _PROTOCOL)
    inherits_constructors = re.match(rf"using\b[^=]*\b{name}\b[^=]*::\s*{name}\s*;", declaration.text, re.DOTALL)
    return not inherits_constructors and name != "operator" and not (node.is_template and name in _PROTOCOL)


def _rare_types(node: Node) -> list[str]:
    """A class keeps the constructors and assignments that take its own type: they decide how it is passed."""
    is_special = "operator" not in node.declaration.names or re.search(r"operator\s*=\s*\(", node.declaration.head)
    own = node.owner if is_special and f"std::{node.owner}" not in node.declaration.head else ""
    return [f"~{group}" for word in node.signature_words - {own} if (group := cuts.rare_group(word))]


def _types(node: Node) -> list[str]:
    """The types that a use must involve: those of the parameters, or of the specialisation's arguments."""
    declaration = node.declaration
    head = syntax.signature(declaration) if declaration.kind == "function" else declaration.head
    if declaration.names:
        head = re.split(rf"\b{declaration.names[0]}\b", head, maxsplit=1)[-1]
    head = _CONDITION_OR_BASE.split(head, maxsplit=1)[0]
    # ScalarType::Half is an enumerator, and only shares its name with a class.
    scoped = [pair for pair in re.findall(r"(\w+)::(\w+)\s*[>,]", head) if pair[0] in node.lookup.enums]
    rare = [f"~{group}" for group in map(cuts.rare_group, syntax.WORD.findall(head)) if group]
    heads = declaration.head + (node.parent.declaration.head if node.parent else "")
    other = {*re.findall(r"(?:class|typename)[\s.]+(\w+)\s*[,>=]", heads), *(name for _, name in scoped)}
    other.update(re.findall(r"[\w&*>]\s+(\w+)\s*[,)]", head.replace("const ", "")))  # The parameters' names.
    searched = node.lookup.seen_from(node.namespace)
    types = (
        word
        for word in set(syntax.WORD.findall(head)) & node.lookup.types - other
        if f"::{word}" in head or any(node.namespace in searched for node in node.lookup.by_name[word])
    )
    return [*rare, *types, *map(".".join, scoped)]
