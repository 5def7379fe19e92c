"""Problems and submissions, held as text so that they can travel to any process or machine."""

import hashlib
import os
from typing import Literal

import msgspec

from kevalcli.core.notices import Notice

ADAPTER_MARK = "\n# keval's adapter\n"
"""In the source of a solution to another benchmark, it parts the author's text from what keval adds."""
SOLUTION_FOLDER = "sources"
"""Where the files of a solution's JSON lie among a submission's."""


def digest(*parts: object) -> str:
    """A stable hash of JSON-like values."""
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()


class WorkloadRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A workload as its benchmark lists it."""

    name: str
    """What its result is called."""
    json: str = ""
    """The benchmark's own object for it, which a trace repeats."""
    timed: bool = True
    baseline_ms: float | None = None
    bound_ms: float | None = None
    """SOL-ExecBench's baseline and speed-of-light times, which are a B200's."""


class Benchmark(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a problem of another benchmark's format keeps for that benchmark's own score and traces."""

    format: Literal["flashinfer-bench", "sol-execbench", "gpu-mode", "robust-kbench"]
    name: str
    """The problem's name there, which several problems may share."""
    aliases: tuple[str, ...] = ()
    """Other names that a submission may call it by."""
    workloads: tuple[WorkloadRecord, ...] = ()
    ranking: str = ""
    """GPU MODE's `ranking_by`: last, mean or geom."""
    refusal: str = ""
    """Why keval cannot judge it on any machine."""


class Problem(msgspec.Struct, frozen=True, kw_only=True):
    """A file with `get_inputs`, and the class `Model` or the function `reference`."""

    name: str
    source: str
    path: str | None = None
    """Where it was read from. It becomes `__file__`, so that the problem finds data beside it."""
    level: int | None = None
    number: int | None = None
    """KernelBench's problem id within the level."""
    benchmark: Benchmark | None = None


class Submission(msgspec.Struct, frozen=True, kw_only=True):
    """A file with the class `ModelNew` or the function `kernel`, cleaned and paired with its problem."""

    name: str
    """The `submission` column: its path from the folder that `origin` names."""
    source: str
    problem: Problem | None
    path: str | None = None
    """The absolute path of the file or table that it was read from."""
    entrant: str = ""
    origin: str = ""
    """Tells apart files of one name under different PATHs. It does not depend on the machine."""
    sample: int | None = None
    solution: str = ""
    """The name that a solution file gives itself, which its traces repeat."""
    files: dict[str, str] = {}
    """Its own modules, packages, C++ and CUDA, by path relative to the submission's folder."""
    provided: tuple[str, ...] = ()
    """Those of `files` that are its benchmark's or a package's."""
    precision: str = ""
    """The precision that its run folder says it was written for."""
    notices: tuple[Notice, ...] = ()
    rejected: str = ""
    """Why the file is `invalid`, when intake can already tell."""

    def python_sources(self) -> list[str]:
        return [self.source, *(text for name, text in self.files.items() if name.endswith(".py"))]

    def written(self) -> str:
        """Its source without keval's adapter. Empty where all of its code is in `files`."""
        before, mark, _ = self.source.rpartition(ADAPTER_MARK)
        return before if mark and self.problem and self.problem.benchmark else self.source

    def own_files(self) -> dict[str, str]:
        """What its author wrote, by the author's names, with the main file first. Empty where `source` is all of it."""
        written, provided = self.written(), set(self.provided)
        files = {
            name if written else name.removeprefix(f"{SOLUTION_FOLDER}/"): text
            for name, text in self.files.items()
            if name not in provided
        }
        if not files and written == self.source:
            return {}
        return ({os.path.basename(self.name): written} if written else {}) | files
