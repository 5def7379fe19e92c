"""Takes the server's paths out of what it sends. Tracebacks and compilers' messages are full of them."""

import dataclasses
import os
import re
import sys
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Any

from kevalcli.core.paths import cache_dir

_ESCAPE = r"\\[nrt]"
_PART = rf"/(?:(?!{_ESCAPE})[^\s/\"'`:,;()<>\[\]])+"


class PathRedactor:
    """Shortens an absolute path to its last part. `folders` are known whole, so they may hold spaces."""

    def __init__(self, folders: Iterable[Path]) -> None:
        given = (*folders, Path.cwd(), Path.home(), cache_dir(), Path(sys.prefix))
        known = {form(folder) for folder in given for form in (os.path.abspath, os.path.realpath)} - {"/"}
        whole = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        top = "|".join(map(re.escape, os.listdir("/")))
        start = rf"(?:(?<![\w.)\]])|(?<=-[IL])|(?<={_ESCAPE}))"  # not the division in `a/tmp`
        self._path = re.compile(rf"{start}(?:(?:{whole})(?![\w-])|/(?:{top})(?={_PART}))((?:{_PART})*)")

    def __call__(self, value: Any, written: str) -> Any:
        """A copy of a text, a tuple or a result, however deep. What its reader has `written` stays: `x /var/n`."""
        if isinstance(value, str) and not isinstance(value, Enum):
            return self._path.sub(lambda match: match[0] if match[0] in written else _last_part(match[1]), value)
        if type(value) is tuple:
            return tuple(self(item, written) for item in value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.replace(value, **{name: self(field, written) for name, field in vars(value).items()})
        return value


def _last_part(path: str) -> str:
    return path.rpartition("/")[2] or "<path>"
