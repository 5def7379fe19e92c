"""Joining shards, or any runs that were judged alike, into one run folder."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.store import texts
from kevalcli.store.disk import sync_folder, writing
from kevalcli.store.environment import environment, unlike
from kevalcli.store.folder import Folder, now
from kevalcli.store.lines import restamped
from kevalcli.store.manifest import CHANGED, Entry, Identity, Manifest, ProblemInfo
from kevalcli.store.resume import relative
from kevalcli.store.run import Run

_BATCH_ROWS = 1000
_Listed = TypeVar("_Listed", Entry, ProblemInfo)


class _Choice(NamedTuple):
    run: Run
    entry: Entry
    row: Result | None


class Merged(NamedTuple):
    rows: int
    missing: int
    """The submissions that have no row."""
    stayed: int
    """The submissions that only the run that was already there holds."""


def merge(parts: Sequence[Run], out: Path, progress: Callable[[int, int], None] = lambda done, total: None) -> Merged:
    """The result is a run like any other: the same `keval eval` without --shard resumes in it.

    A run that is already in `out` keeps the submissions that no part holds. `progress` gets the rows copied so far.
    """
    if not parts:
        raise UsageError("there is no run to merge")
    if any(part.path.resolve() == out.resolve() for part in parts):
        raise UsageError(f"{out} is one of the runs to merge. Choose another --out, or leave it out of the list.")
    _require_alike(parts)
    chosen = _choose(parts)
    folder = Folder(out)
    with folder.hold():
        before, earlier = len(chosen), folder.read()
        if earlier and _keep_own(earlier, chosen):
            parts = [earlier, *parts]
            _require_alike(parts)
        if earlier:
            earlier.results.clear()  # Those that stay are among the chosen.
        command = folder.next_command()
        ordered = sorted(chosen.values(), key=lambda choice: choice.entry.order())
        entries = [
            entry if run is earlier else replace(_rebased(entry, run, out), command=command)
            for run, entry, _ in ordered
        ]
        _copy_rows([part for part in parts if part is not earlier], ordered, folder, command, progress)
        manifest = _joined_manifest(parts, out, command, entries)
        folder.begin(manifest)  # Last, so that a merge that fails halfway does not look like a run.
        rows = [choice.row for choice in ordered if choice.row]
        folder.write_tables(manifest, rows)
    return Merged(len(rows), len(ordered) - len(rows), len(ordered) - before)


def _keep_own(earlier: Run, chosen: dict[Identity, _Choice]) -> bool:
    """Add what would otherwise be lost of the run that is there, and say whether there was any."""
    kept = False
    for own in _choices(earlier):
        other = chosen.get(own.entry.identity)
        if other is None or (other.entry.key == own.entry.key and _worth(own) > _worth(other)):
            chosen[own.entry.identity], kept = own, True
    return kept


def _copy_rows(
    parts: Sequence[Run], chosen: Sequence[_Choice], folder: Folder, command: int, progress: Callable[[int, int], None]
) -> None:
    rows = [[choice.row for choice in chosen if choice.run is part and choice.row] for part in parts]
    done, total = 0, sum(map(len, rows))
    homes = [folder.path / name for name in (texts.SOURCES, texts.LOGS)]
    for part, results in zip(parts, rows, strict=True):
        lines = part.lines(results)
        while results and (batch := list(itertools.islice(lines, _BATCH_ROWS))):
            with writing(folder.path):
                for home in homes:
                    home.mkdir(exist_ok=True)
                named = ((stamp.source_file, stamp.log_file, *stamp.own_files.values()) for _, stamp, _ in batch)
                for name in set().union(*named):
                    texts.share(part.path, name, folder.path)
                for home in homes:
                    sync_folder(home)
            folder.journal.append(b"".join(restamped(line, command) for _, _, line in batch))
            done += len(batch)
            progress(done, total)


def _joined_manifest(parts: Sequence[Run], out: Path, command: int, entries: list[Entry]) -> Manifest:
    problems = {problem.name: _rebased(problem, part, out) for part in parts for problem in part.problems}
    machine = parts[0].machine
    return replace(
        parts[0].manifest,
        command=command,
        started=now(),
        settings=_joined_settings(parts, out),
        machine=replace(
            machine,
            sandbox=tuple(layer for layer in machine.sandbox if all(layer in part.machine.sandbox for part in parts)),
            sandbox_missing=tuple(dict.fromkeys(layer for part in parts for layer in part.machine.sandbox_missing)),
        ),
        problems=sorted(problems.values(), key=lambda p: (p.level or 0, p.number or 0, p.name)),
        absent_shards=tuple(absent_shards(parts)) if not any(map(_is_whole, parts)) else (),
        submissions=entries,
    )


def _rebased(listed: _Listed, run: Run, out: Path) -> _Listed:
    """With its file's path relative to `out`."""
    if listed.file is None:
        return listed
    return replace(listed, file=replace(listed.file, path=relative(f"{run.path}/{listed.file.path}", str(out))))


def absent_shards(runs: Sequence[Run]) -> list[str]:
    """The shards that these runs leave out, such as ["3/4"]."""
    present = {run.settings.shard for run in runs if run.settings.shard}
    for lacking in (run.manifest.absent_shards for run in runs):
        present |= set(_all_shards(lacking)) - set(lacking)
    return [shard for shard in _all_shards(present) if shard not in present]


def _all_shards(some: Iterable[str]) -> list[str]:
    counts = sorted({int(shard.split("/")[1]) for shard in some})
    return [f"{i}/{count}" for count in counts for i in range(1, count + 1)]


def _is_whole(run: Run) -> bool:
    return not (run.settings.shard or run.manifest.absent_shards)


def _require_alike(parts: Sequence[Run]) -> None:
    """Each fact must have one value among the runs that have it."""
    seen: dict[str, tuple[Run, Any]] = {}
    of_machine = unlike([part.machine for part in parts])

    def differences(part: Run, facts: Iterator[tuple[str, Any]]) -> list[str]:
        firsts = ((what, value, *seen.setdefault(what, (part, value))) for what, value in facts)
        return [
            f"{what} is {_shown(expected)} in {first.path} and {_shown(value)} in {part.path}"
            for what, value, first, expected in firsts
            if value != expected
        ]

    for part in parts:
        # A setting that differs for the whole run also differs for each problem; once is enough.
        if found := differences(part, _conditions(part, of_machine)) or differences(part, _problem_settings(part)):
            raise UsageError(
                f"cannot merge unlike runs: {'; '.join(found[:5])}. "
                "Evaluate them again under the same conditions, or give them unmerged to `keval score` or `report`."
            )


def _conditions(run: Run, of_machine: Sequence[str]) -> Iterator[tuple[str, Any]]:
    machine = environment(run.machine)
    yield from ((name, machine.get(name)) for name in of_machine if name != "keval")
    yield "keval's version", run.manifest.keval_version
    yield "the hash of keval's source", run.manifest.keval_digest[:12] or None
    yield from run.settings.verdict_values().items()
    for problem in run.problems:
        yield f"the hash of problem {problem.name}'s source", problem.digest[:12]
        for name, value in run.problem_files(problem.name).items():
            yield f"the hash of {name}, which problem {problem.name} uses,", value[:12]


def _problem_settings(run: Run) -> Iterator[tuple[str, Any]]:
    for problem in run.problems:
        for name, value in run.settings.for_problem(problem.name).verdict_values().items():
            yield f"for problem {problem.name}, {name}", value


def _shown(value: Any) -> str:
    return "unset" if value is None else msgspec.json.encode(value).decode()


def _choose(parts: Sequence[Run]) -> dict[Identity, _Choice]:
    """One row a submission: a verdict before a machine's fault before none, and among equals the later run's."""
    chosen: dict[Identity, _Choice] = {}
    for part in parts:
        for choice in _choices(part):
            other = chosen.get(choice.entry.identity, choice)
            if other.entry.key != choice.entry.key and _is_current(other) and _is_current(choice):
                conflict = _conflict(other.run, part, choice.entry)
                raise UsageError(f"cannot merge: {other.run.path} and {part.path} {conflict}")
            if (_is_current(choice), _worth(choice)) >= (_is_current(other), _worth(other)):
                chosen[choice.entry.identity] = choice
    return chosen


def _choices(run: Run) -> Iterator[_Choice]:
    rows = {(row.origin, row.submission): row for row in run.results}
    return (_Choice(run, entry, rows.get(entry.identity)) for entry in run.manifest.submissions)


def _is_current(choice: _Choice) -> bool:
    return not choice.entry.outdated and choice.entry.key != CHANGED


def _conflict(first: Run, second: Run, entry: Entry) -> str:
    if set(first.machine.sandbox_missing) != set(second.machine.sandbox_missing):
        return f"both hold {entry.name}, and their sandboxes differ. Leave one of them out."
    return (
        f"hold different versions of {entry.name}. "
        "Evaluate the older run again, or give the two folders of submissions different names."
    )


def _worth(choice: _Choice) -> int:
    return 0 if choice.row is None else 1 if choice.row.status.machine_fault else 2


def _joined_settings(parts: Sequence[Run], out: Path) -> Settings:
    """A filter of the merged run lets through what any part's did."""
    filters: dict[str, Any] = {}
    for name in ("levels", "only", "entrants"):
        lists = [getattr(part.settings, name) for part in parts]
        filters[name] = list(dict.fromkeys(item for items in lists for item in items)) if all(lists) else []
    per_problem = {
        problem.name: part.settings.per_problem[problem.name]
        for part in parts
        for problem in part.problems
        if problem.name in part.settings.per_problem
    }
    return dataclasses.replace(parts[0].settings, shard=None, out=str(out), per_problem=per_problem, **filters)
