"""The PATHs of a command, and the names that their submissions get from them."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kevalcli.core.errors import UsageError
from kevalcli.formats.text import printable
from kevalcli.intake.walk import absolute


def entrants_of(arguments: Sequence[Path]) -> dict[Path, str]:
    """Each PATH with the entrant that `NAME=PATH` gives it, or with none."""
    entrants: dict[Path, str] = {}
    seen: dict[Path, str] = {}
    for argument in arguments:
        name, path = _split(argument)
        if not os.path.exists(path):
            raise UsageError(f"{path} does not exist. Give a folder, a .py file, or a JSONL, CSV or Parquet table.")
        if seen.setdefault(absolute(path), name) != name:
            raise UsageError(f"{path} is given twice, as different entrants. Give it once.")
        entrants[path] = name
    return entrants


def _split(argument: Path) -> tuple[str, Path]:
    """Folders such as `temperature=0.7` are common, so a path that exists is never split."""
    name, _, path = str(argument).partition("=")
    if not (name.strip() and path) or os.path.lexists(argument):
        return "", argument
    if not os.path.exists(path := os.path.expanduser(path)):
        raise UsageError(f"neither {argument} nor {path} exists. Give PATH, or NAME=PATH to name its entrant.")
    return printable(name.strip()), Path(path)


def origins(homes: set[Path]) -> dict[Path, str]:
    """Each path's name, with as many of its parents as it takes to tell it from the others."""
    depths = dict.fromkeys(homes, 1)
    while True:
        names = {home: printable("/".join(home.parts[-depth:])) for home, depth in depths.items()}
        counts = Counter(names.values())
        alike = [home for home in homes if counts[names[home]] > 1 and depths[home] < len(home.parts)]
        if not alike:
            return names
        for home in alike:
            depths[home] += 1
