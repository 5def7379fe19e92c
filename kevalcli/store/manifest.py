"""run.json: the submissions of a run, and the settings and machine of its latest command."""

from pathlib import Path
from typing import Any

import msgspec
from typing_extensions import Self

from kevalcli.core.errors import UsageError
from kevalcli.core.machine import Machine
from kevalcli.core.paths import MANIFEST
from kevalcli.core.settings import NAMES, Settings
from kevalcli.core.sources import Benchmark, Problem, digest
from kevalcli.store.disk import replacing
from kevalcli.store.format_1 import migrate_settings
from kevalcli.store.plain import to_plain

FORMAT_VERSION = 2
CHANGED = "changed"
"""The key of an entry whose file has changed since it was last given. No line has it."""


Identity = tuple[str, str]
"""The origin and the name of a submission. A run has one row for each."""


class OnDisk(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where something was read from, so that a command that is not given it can tell whether it has changed."""

    path: str
    """Relative to the run folder."""
    others: tuple[str, ...] = ()
    """The files and packages that belong to it, relative to its own folder."""
    digest: str
    """Of the bytes of them all."""


class ProblemInfo(msgspec.Struct, frozen=True, kw_only=True):
    """A member of the problem set that scores count against."""

    name: str
    level: int | None = None
    number: int | None = None
    digest: str = ""
    """Of its source."""
    benchmark: Benchmark | None = None
    file: OnDisk | None = None

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(
            name=problem.name,
            level=problem.level,
            number=problem.number,
            digest=digest(problem.source),
            benchmark=problem.benchmark,
        )


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One submission of the run. Its row is the journal's last line with this `key` and `command`."""

    name: str
    origin: str = ""
    problem: str = ""
    entrant: str = ""
    level: int | None = None
    number: int | None = None
    sample: int | None = None
    solution: str = ""
    key: str
    """A hash of the submission and its conditions."""
    command: int
    code: str = ""
    """A hash of its source and its other files alone. Empty in format 1."""
    conditions: str = ""
    """A hash of its problem, the settings, the machine and keval's code. Empty in format 1."""
    file: OnDisk | None = None
    outdated: bool = False
    """Whether its row was judged under other conditions than those of the latest command, which was not given it."""

    @property
    def identity(self) -> Identity:
        return self.origin, self.name

    def order(self) -> tuple[bool, int, int, str, str, int, str]:
        """By problem, in KernelBench's order, with unpaired files last."""
        problem = (not self.problem, self.level or 0, self.number or 0, self.problem)
        return (*problem, self.origin, self.sample or 0, self.name)


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    keval_version: str
    keval_digest: str = ""
    """Of keval's own source files. Empty in format 1."""
    command: int
    """Counts the commands that have written to this folder, from 1."""
    started: str
    settings: Settings
    machine: Machine
    problems: list[ProblemInfo]
    tables: dict[str, str] | None = None
    """The hash of each table that keval wrote, by file name. None in format 1."""
    absent_shards: tuple[str, ...] = ()
    """Those that a partial merge lacks. Their submissions are not even listed."""
    submissions: list[Entry]

    def provenance(self) -> dict[str, Any]:
        """What an export says about its run."""
        values = _without_submissions(self)
        del values["tables"]
        for problem in values["problems"]:
            del problem["file"]
        return values


def _without_submissions(manifest: Manifest) -> dict[str, Any]:
    values: dict[str, Any] = to_plain(msgspec.structs.replace(manifest, submissions=[]))
    del values["submissions"]
    return values | {"settings": _known(values["settings"])}


def write_manifest(folder: Path, manifest: Manifest) -> None:
    values = _without_submissions(manifest) | {"submissions": manifest.submissions}
    with replacing(folder / MANIFEST) as file:
        file.write(msgspec.json.format(msgspec.json.encode(values), indent=1) + b"\n")


def read_manifest(folder: Path) -> Manifest | None:
    """In the present format, whichever it was written in. None when the folder has no run.json."""
    path = folder / MANIFEST
    try:
        values = msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
        version = values.get("format_version")
        if not isinstance(version, int):
            raise msgspec.ValidationError("it has no format_version")
        if version > FORMAT_VERSION:
            raise UsageError(
                f"{folder} was written by keval {values.get('keval_version', 'of a later version')} in format "
                f"{version}, and this keval reads formats up to {FORMAT_VERSION}. Upgrade keval."
            )
        if isinstance(settings := values.get("settings"), dict):
            values["settings"] = _known(migrate_settings(settings) if version == 1 else settings)
        return msgspec.convert(values | {"format_version": FORMAT_VERSION}, Manifest, strict=False)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(
            f"{path} is damaged or is not keval's ({error}). Use another folder, or delete that one file and "
            "repeat the `keval eval` command, which reuses the finished rows."
        ) from None


def _known(settings: dict[str, Any]) -> dict[str, Any]:
    """Only what a user can set today. A later keval may add settings without a new format."""
    known = {name: value for name, value in settings.items() if name in NAMES}
    if isinstance(per_problem := known.get("per_problem"), dict):
        known["per_problem"] = {name: _known(v) if isinstance(v, dict) else v for name, v in per_problem.items()}
    return known
