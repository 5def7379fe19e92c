"""Settings from a YAML config and from flags."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import NAMES, Settings
from kevalcli.intake.shards import parse_shard

_LISTS = ("levels", "only", "entrants")
_FLAG_NAMES = {"level": "levels", "entrant": "entrants", "package": "packages"}
_PATHS = ("problem", "problems", "out")


def load_settings(config: Path | None, flags: Mapping[str, Any], **defaults: Any) -> Settings:
    """`flags` holds only what the user gave. Each wins over the config, also over its per-problem values.

    `defaults` are a command's own, for what neither sets.
    """
    given = _tidy(flags, "options")
    values: dict[str, Any] = {}
    if config is not None:
        from kevalcli.intake.yaml_file import read_yaml

        values = _tidy(read_yaml(config), str(config))
        per_problem = Settings.parse(values, str(config)).per_problem
        values["per_problem"] = {
            problem: {name: value for name, value in overrides.items() if name not in given}
            for problem, overrides in per_problem.items()
        }
        if "problems" in given:
            values.pop("problem", None)  # It would outrank the flag when files are paired.
    settings = Settings.parse(defaults | values | given, "options")
    if settings.shard:
        parse_shard(settings.shard)
    # run.json records these, and should say 0.001 where YAML gave the text "1e-3".
    typed = {
        problem: {name: getattr(settings.for_problem(problem), name) for name in overrides}
        for problem, overrides in settings.per_problem.items()
    }
    # No shell sees a config, or the arguments with which an agent's client starts keval.
    paths = {name: os.path.expanduser(path) for name in _PATHS if (path := getattr(settings, name))}
    packages = [os.path.expanduser(path) for path in settings.packages]
    return replace(settings, per_problem=typed, packages=packages, **paths)


def _tidy(raw: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Bring the ways to spell a setting to the one that Settings knows."""
    values = _named(raw, where)
    sections = [values.pop("per_problem", None)]
    if isinstance(values.get("problems"), Mapping):
        sections.append(values.pop("problems"))
    for section in sections:
        if not isinstance(section, Mapping | None):
            raise UsageError(f"{where}: per_problem should map each problem's name to its settings")
        for key, overrides in (section or {}).items():
            problem = str(key).removesuffix(".py")
            if problem in values.setdefault("per_problem", {}):
                raise UsageError(f"{where}: problem {problem!r} has settings in two places. Join them.")
            if not isinstance(overrides, Mapping | None):
                advice = f" If {key} is a setting, move it under a problem or to the top." if key in NAMES else ""
                raise UsageError(f"{where}: problem {problem!r} should hold settings, such as `atol: 1e-3`.{advice}")
            values["per_problem"][problem] = _named(overrides or {}, f"{where}, problem {problem!r}")
    for name in _LISTS:
        if name in values:
            items = values[name] if isinstance(values[name], list | tuple | None) else [values[name]]
            values[name] = [part for item in items or () for part in _split(item)]
    if "packages" in values:
        folders = values["packages"] if isinstance(values["packages"], list | tuple | None) else [values["packages"]]
        values["packages"] = [os.fspath(f) if isinstance(f, os.PathLike) else f for f in folders or ()]
    return values


def _named(raw: Mapping[str, Any], where: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in raw.items():
        name = str(key).strip().lstrip("-").replace("-", "_")
        name = _FLAG_NAMES.get(name, name)
        if name in values:
            raise UsageError(f"{where}: {name} is set twice. Keep one.")
        values[name] = {} if name == "sizes" and value is None else value
    return values


def _split(item: Any) -> list[Any]:
    """`1,2` is two items."""
    if isinstance(item, str | int) and not isinstance(item, bool):
        return [part.strip() for part in str(item).split(",") if part.strip()]
    return [item]
