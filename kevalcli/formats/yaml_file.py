"""Reading YAML 1.2, in which `1e-5` is a number, `no` is a word and a repeated key is an error."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from kevalcli.formats.text import Unreadable, read_text

_TYPOS = {
    "\t": "YAML does not allow a tab. Use spaces",
    "\xa0": "It has a no-break space, as text copied from a web page does. Use plain spaces",
    "```": "A markdown fence is not YAML. Remove it",
}


def read_yaml(path: Path, *, as_text: bool = False) -> dict[str, Any]:
    """The file's one mapping. With `as_text`, each value stays the text that was typed. Raises Unreadable."""
    text = read_text(path)
    try:
        documents = [
            document for document in YAML(typ="base" if as_text else "safe", pure=True).load_all(text) if document
        ]
    except MarkedYAMLError as error:
        raise Unreadable(_explain(error, text)) from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise Unreadable(f"is not valid YAML: {str(error).splitlines()[0]}") from None
    if len(documents) > 1:
        raise Unreadable("holds several YAML documents. Remove the `---` between them")
    if documents and not isinstance(documents[0], dict):
        raise Unreadable("should hold one `name: value` a line, such as `trials: 5`, with the space")
    return documents[0] if documents else {}


def _explain(error: MarkedYAMLError, text: str) -> str:
    line = (error.problem_mark or error.context_mark).line + 1
    begun = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    so_far = "\n".join(text.split("\n")[:line])
    advice = next((f". {advice}" for typo, advice in _TYPOS.items() if typo in so_far), "")
    return f"is not valid YAML at line {line}: {error.problem}{begun}{advice}"
