"""Where a report or an export goes: standard output, or a file that is written whole or not at all.

A file that is already there is replaced only if it is an earlier output of the same kind, and was not edited since.
The cache has the hashes of what was written to each path. Where it has none, as on another machine, a copy is kept.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from kevalcli.core.errors import UsageError
from kevalcli.core.paths import cache_dir
from kevalcli.core.sources import digest
from kevalcli.store.disk import keep_a_copy, replacing, writing
from kevalcli.store.hashes import hash_file
from kevalcli.store.own_files import belongs_to_a_run, is_keval_parquet

_HEAD_BYTES = 1 << 16
_HASHES_A_PATH = 100
_PROSE = (".md", ".markdown", ".txt")


class OutputKind(NamedTuple):
    """A kind of output, and how a file shows that keval wrote it as one."""

    name: str
    """For messages, such as "HTML report"."""
    mark: bytes
    """A regular expression that the file's first 64 KiB match, from their start. A dot also matches a line break."""

    def made(self, path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        return bool(re.match(self.mark, head, re.DOTALL)) and (not head.startswith(b"PAR1") or is_keval_parquet(path))


CSV = OutputKind(
    "CSV export", rb"submission,(problem,entrant,level,sample,device|origin,problem,entrant,workload),status,"
)
PARQUET = OutputKind("Parquet export", rb"PAR1")
JSON = OutputKind("JSON export", rb'\{\s*"runs?":\s*\[?\s*\{\s*"format_version":\s*\d+,\s*"keval_version"')
JUNIT = OutputKind("JUnit file", rb'<\?xml [^>]*>\s*<testsuites name="keval"')
MARKDOWN = OutputKind("Markdown export", rb"\*\*[\d,]+ submissions?\b.*\n\| submission \| status \|")
SUMMARY = OutputKind("gate summary", rb"### The gate (passed|failed)")
PAGE = OutputKind(
    "HTML report", rb'<!doctype html>.*(<meta name="generator" content="keval|JavaScript\. <code>keval export<)'
)
KERNELBENCH = OutputKind("KernelBench export", rb'\{\s*"\d+":\s*\[.*"keval_status"')
TRACES = OutputKind("traces", rb'\{"definition":[^\n]*?"evaluation":\{"status":"\w+","log":"keval: ')
BASELINE = OutputKind("baseline export", rb'\{\s*"level\d+":[^\[]*?("mean":\s*\d+\.\d{7}|"num_trials":\s*0\b)')
"""KernelBench's own has the same keys, and times of three digits."""


def check(path: Path, kind: OutputKind) -> None:
    """Raise unless `opened` would accept the path. A command calls this before work that takes long."""
    if _is_stdout(path):
        return
    with writing(path):
        if not _holds_data(path) or ((written := _written(path)) and hash_file(path) in written):
            return
        if not kind.made(path):
            raise UsageError(
                f"{path} exists, and keval did not write it as its {kind.name}. Choose another file, or delete it."
            )
        if written:
            raise UsageError(f"{path} has been edited since keval wrote it. Choose another file, or delete it.")


@contextmanager
def opened(path: Path, kind: OutputKind) -> Iterator[BinaryIO]:
    """A file to write the output to, in any number of pieces. "-" is standard output."""
    check(path, kind)
    if _is_stdout(path):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        # A file is written by a rename, which would replace a link and not what it points to.
        with replacing(path if path.exists() and not path.is_file() else Path(os.path.realpath(path))) as file:
            yield file
            if _holds_data(path) and not _written(path):
                keep_a_copy(path)
        if path.is_file():
            _remember(path)


def write_text(path: Path, text: str, kind: OutputKind) -> None:
    with opened(path, kind) as file:
        file.write(text.encode())


def append_text(path: Path, text: str) -> None:
    """Add a gate's summary to a file of prose, to GitHub's step summary, or to earlier summaries."""
    with writing(path):
        if _holds_data(path) and not _is_prose(path) and not SUMMARY.made(path):
            raise UsageError(f"{path} exists and is no Markdown file, so a summary would spoil it. Choose another.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(text)


def _record_of(path: Path) -> Path:
    return cache_dir() / "keval-outputs" / digest(os.fsencode(os.path.realpath(path)))


def _written(path: Path) -> list[str]:
    """The hashes of what keval wrote there. Version control may bring back an earlier one."""
    try:
        return _record_of(path).read_text().split()
    except OSError:
        return []


def _remember(path: Path) -> None:
    hashes = list(dict.fromkeys([hash_file(path), *_written(path)]))[:_HASHES_A_PATH]
    with suppress(OSError):  # Without a cache, the next output keeps a copy of this one.
        _record_of(path).parent.mkdir(parents=True, exist_ok=True)
        _record_of(path).write_text("\n".join(hashes))


def _is_stdout(path: Path) -> bool:
    return str(path) in ("-", "/dev/stdout")


def _holds_data(path: Path) -> bool:
    """Whether there is anything to lose. Raises for a file that is not to be written whatever it holds."""
    if belongs_to_a_run(Path(os.path.realpath(path))):
        raise UsageError(f"{path} is one of a run's own files, and writing there would destroy it. Choose another.")
    if path.is_file() and not os.access(path, os.W_OK):
        raise UsageError(f"{path} is read-only. Choose another file.")
    return path.is_file() and path.stat().st_size > 0


def _is_prose(path: Path) -> bool:
    """With a second hard link, a file's name says nothing of what it is."""
    target = path.resolve()
    of_github = str(path) == os.environ.get("GITHUB_STEP_SUMMARY")
    return of_github or (target.suffix.lower() in _PROSE and target.stat().st_nlink == 1)
