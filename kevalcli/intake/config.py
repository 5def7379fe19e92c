"""Settings from a YAML config and from flags."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import NAMES, Settings
from kevalcli.formats.text import Unreadable
from kevalcli.intake.shards import parse_shard

_LISTS = ("levels", "only", "entrants")
_FLAG_NAMES = {"level": "levels", "entrant": "entrants", "package": "packages"}
_PATHS = ("problem", "problems", "out")
_TEXT = (*_PATHS, "packages", "package", "ray", "shard", "only", "entrants", "entrant")
_BOOLEANS = frozenset(name for name, value in vars(Settings()).items() if isinstance(value, bool))
_WORDS = {"yes": True, "on": True, "no": False, "off": False}
_SHIPPED = Path(__file__).parents[1] / "configs"


def load_settings(config: Path | None, flags: Mapping[str, Any], **defaults: Any) -> Settings:
    """`flags` holds only what the user gave. Each wins over the config, also over its per-problem values.

    `defaults` are a command's own, for what neither sets.
    """
    given = _tidy(flags, "options")
    values: dict[str, Any] = {}
    if config is not None:
        values = _tidy(_read(_located(config)), str(config))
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
    return replace(settings, per_problem=typed, packages=packages, config_file=_own_file(config), **paths)


def _located(config: Path) -> Path:
    """The file, or else the shipped config of that name."""
    if len(config.parts) > 1 or (config.exists() and not config.is_dir()):
        return config
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}
    if found := shipped.get(config.name.removesuffix(".yaml")):
        return found
    raise UsageError(f"the config {config} is not a file, nor one that comes with keval: {', '.join(shipped)}.")


def _own_file(config: Path | None) -> str | None:
    """Neither a pipe nor a shipped config is one."""
    return str(config.resolve()) if config and config.is_file() else None


def _read(config: Path) -> dict[str, Any]:
    from kevalcli.formats.yaml_file import read_yaml

    try:
        values, typed = read_yaml(config), read_yaml(config, as_text=True)
    except Unreadable as error:
        raise UsageError(f"the config {config} {error}.") from None
    # A name such as 1.10 or 2024-01-01 is no number or date.
    return values | {name: typed[name] for name in _TEXT if name in typed and not isinstance(values[name], dict | None)}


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
        if name in _BOOLEANS:
            value = _WORDS.get(str(value).lower(), value)
        elif name == "workloads" and isinstance(value, list | tuple):
            value = [{str(k): _axis(v) for k, v in w.items()} if isinstance(w, Mapping) else w for w in value]
        values[name] = {} if name == "sizes" and value is None else value
    return values


def _axis(value: Any) -> Any:
    """As text, `no` and `None` would both be true to the problem."""
    if not isinstance(value, str):
        return value
    return None if value == "None" else _WORDS.get(value.lower(), value)


def _split(item: Any) -> list[Any]:
    """`1,2` is two items."""
    if isinstance(item, str | int) and not isinstance(item, bool):
        return [part.strip() for part in str(item).split(",") if part.strip()]
    return [item]
