"""A YAML file as its author meant it: PyYAML alone drops duplicate keys, and reads `no` and `010` as False and 8."""

import re
from pathlib import Path
from typing import Any

import yaml

from kevalcli.core.errors import UsageError
from kevalcli.intake.text import Unreadable, read_text

_TAG = "tag:yaml.org,2002:"
_TEXT_SETTINGS = frozenset({"problem", "problems", "out", "ray", "shard", "only", "entrants", "packages"})
_MAX_NODES = 100_000  # Aliases can make a few lines stand for billions of values, or for a cycle.


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        text = read_text(path)
    except Unreadable as error:
        raise UsageError(f"the config {path} {error}") from None
    try:
        loader = yaml.SafeLoader(text)
        documents = []
        while loader.check_node():
            if (node := loader.get_node()) and node.tag != _TAG + "null":
                documents.append(node)
        if not documents:
            return {}
        if len(documents) > 1:
            raise UsageError(f"{path} holds several YAML documents. Remove the `---` between them.")
        if not isinstance(documents[0], yaml.MappingNode):
            raise UsageError(f"{path} should hold one `name: value` a line, such as `trials: 5`, with the space")
        _mend(documents[0], path)
        values: dict[str, Any] = loader.construct_document(documents[0])
    except yaml.MarkedYAMLError as error:
        raise UsageError(_explain(error, text, path)) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"{path} is not valid YAML: {str(error).splitlines()[0]}") from None
    return values


def _mend(root: yaml.Node, path: Path) -> None:
    """Refuse duplicate keys, and keep names as they were typed."""
    stack = [(root, False)]
    for _ in range(_MAX_NODES):
        if not stack:
            return
        node, is_text = stack.pop()
        if isinstance(node, yaml.SequenceNode):
            stack += [(item, is_text) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                line = key.start_mark.line + 1
                if not isinstance(key, yaml.ScalarNode):
                    raise UsageError(f"{path}, line {line}: a key should be a name")
                if key.tag != _TAG + "merge":
                    key.tag = _TAG + "str"
                    if key.value in lines:
                        raise UsageError(
                            f"{path}: {key.value} is set on lines {lines[key.value]} and {line}. Keep one."
                        )
                    lines[key.value] = line
                stack.append((value, node is root and key.value in _TEXT_SETTINGS))
        elif is_text and node.tag in (_TAG + kind for kind in ("int", "float", "bool", "timestamp")):
            node.tag = _TAG + "str"
        elif node.tag == _TAG + "int" and re.fullmatch(r"0\d+", node.value):
            node.value = node.value.lstrip("0") or "0"
    raise UsageError(f"{path} holds more than {_MAX_NODES:,} values once its aliases are expanded")


def _explain(error: yaml.MarkedYAMLError, text: str, path: Path) -> str:
    mark = error.problem_mark or error.context_mark
    number = mark.line + 1 if mark else 1
    line = "".join(text.split("\n")[number - 1 : number])
    if "\t" in line:
        return f"{path}, line {number}: YAML does not allow a tab here. Use spaces."
    if any("\xa0" in earlier for earlier in text.split("\n")[:number]):
        return f"{path} has a no-break space by line {number}, as text copied from a web page does. Use plain spaces."
    if line.lstrip().startswith("```"):
        return f"{path}, line {number}: a markdown fence is not YAML. Remove it."
    begun = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    return f"{path}, line {number} is not valid YAML: {error.problem}{begun}"
