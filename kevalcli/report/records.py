"""Results as JSON."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from kevalcli.core.result import Result

_UNPRINTABLE = re.compile(r"[^\x00-\x7e]+")


def record(result: Result) -> dict[str, Any]:
    """Every field, so that a reader need not know the defaults that the stored form leaves out."""
    return dict(vars(result))


def to_json(value: object, indent: int | None = 2) -> str:
    """Strict JSON in ASCII, safe to print. JSON has no NaN or infinity, so they become null."""
    encoded = msgspec.json.encode(value)
    text = (msgspec.json.format(encoded, indent=indent) if indent else encoded).decode()
    if not text.isascii() or "\x7f" in text:
        text = _UNPRINTABLE.sub(lambda match: json.dumps(match[0])[1:-1], text)
    return text.replace("##[", "##\\u005b")


def document(provenance: Sequence[dict[str, Any]], records: Iterable[dict[str, Any]]) -> Iterator[str]:
    """The JSON export in pieces, with a row on each line. One run is under "run", and several are under "runs"."""
    head = f'"run": {to_json(provenance[0])}' if len(provenance) == 1 else f'"runs": {to_json(provenance)}'
    yield f'{{{head},\n"results": ['
    for index, row in enumerate(records):
        yield ("," if index else "") + "\n" + to_json(row, None)
    yield "\n]}\n"
