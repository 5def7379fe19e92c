"""Results as JSON."""

import json
from typing import Any

import msgspec

from kevalcli.core.result import Result


def record(result: Result) -> dict[str, Any]:
    """Every field, so that a reader need not know the defaults that the stored form leaves out."""
    return dict(vars(result))


def to_json(value: object, indent: int | None = 2) -> str:
    """Strict JSON in ASCII, safe to print. JSON has no NaN or infinity, so they become null."""
    text = json.dumps(msgspec.json.decode(msgspec.json.encode(value)), indent=indent)
    return text.replace("##[", "##\\u005b")
