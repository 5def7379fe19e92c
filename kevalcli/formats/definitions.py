"""The problems of flashinfer-bench and SOL-ExecBench: a definition, and its workloads."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.sources import Benchmark, Problem, WorkloadRecord
from kevalcli.core.text import told_apart
from kevalcli.formats import base
from kevalcli.formats.records import Record, read_records
from kevalcli.formats.schema import Definition, ToleranceSchema, WorkloadSchema
from kevalcli.formats.text import Unreadable, printable, read_text

_SOURCE = """\
# A solution defines run({arguments}), which returns {outputs}.
from kevalcli.formats.runtime.definition import LoadedDefinition

FILES = {{"reference.py": {reference}}}
DEFINITION = {definition}
WORKLOADS = {workloads}

task = LoadedDefinition(DEFINITION, FILES, __file__, by_name={by_name})
DOMAINS = task.domains({given})


def get_inputs(workload):
    return task.inputs(workload)


def reference(*inputs):
    return task.run(inputs)


def check(got, expected, inputs, workload):
    task.check(got, expected, workload)
"""

_JSON_COLUMNS = ("axes", "inputs", "outputs", "workloads")
_TEXT_COLUMNS = ("name", "description", "reference", "custom_inputs_entrypoint")

_Listed = list[dict[str, Any]]


class _Times(msgspec.Struct):
    index: int
    sol_ms: float | None = None
    baseline_latency_ms: float | None = None


def is_flashinfer(path: Path) -> bool:
    return path.suffix == ".json" and _data_set_of(path) is not None and not is_sol(path) and _is_definition(path)


def is_sol(path: Path) -> bool:
    """A problem's folder, or a part of the data set as it is published."""
    if path.suffix == ".parquet":
        with suppress(UsageError):  # It is then read as an ordinary table, which says what is wrong.
            return next((record.columns >= {*_JSON_COLUMNS} for record in read_records(path, ("name",))), False)
    return path.name == "definition.json" and (path.with_name("workload.jsonl").exists() or _is_definition(path))


def _is_definition(path: Path) -> bool:
    try:
        return '"axes"' in read_text(path, base.MAX_JSON_BYTES)
    except Unreadable:
        return True  # Its refusal says why.


def _data_set_of(path: Path) -> Path | None:
    return next((folder.parent for folder in path.parents[:4] if folder.name == "definitions"), None)


def read_flashinfer(paths: list[Path]) -> list[Problem]:
    by_definition = functools.cache(_workloads_by_definition)

    def listed(path: Path, name: str) -> _Listed:
        if isinstance(found := by_definition(_data_set_of(path)).get(name, []), Unreadable):
            raise found
        return found

    return [_read(path, Benchmark(format="flashinfer-bench", name=printable(path.stem)), listed) for path in paths]


def read_sol(paths: list[Path]) -> list[Problem]:
    def listed(path: Path, _: str) -> _Listed:
        return list(_lines(path.with_name("workload.jsonl")))

    problems = []
    for path in paths:
        if path.suffix == ".parquet":
            problems += [_of_row(path, record) for record in read_records(path, _JSON_COLUMNS + _TEXT_COLUMNS)]
        else:
            problems.append(_read(path, Benchmark(format="sol-execbench", name=printable(path.parent.name)), listed))
    return problems


def _of_row(path: Path, record: Record) -> Problem:
    name = str(record.values.get("name") or f"{printable(path.stem)} {record.place}")
    benchmark = Benchmark(format="sol-execbench", name=name)
    try:
        if record.error:
            raise Unreadable(record.error)
        parsed = {column: base.parse_json(str(record.values[column]), object) for column in _JSON_COLUMNS}
        row = record.values | parsed
        return _problem(path, benchmark, base.converted(row, Definition), base.converted(row["workloads"], _Listed), {})
    except Unreadable as error:
        return base.refused(path, benchmark, f"{record.place} of {printable(path.name)} {error}")


def _workloads_by_definition(root: Path) -> dict[str, _Listed | Unreadable]:
    """A file that cannot be read is taken to be about the definition that it is named after."""
    found: dict[str, _Listed] = defaultdict(list)
    broken: dict[str, Unreadable] = {}
    for path in sorted(root.glob("workloads/**/[!.]*.jsonl")):
        named = {path.stem}
        try:
            for line in _lines(path):
                named.add(name := str(line.get("definition")))
                found[name].append(line.get("workload") or {})
        except Unreadable as error:
            broken |= dict.fromkeys(named, error)
    return {**found, **broken}


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    place = path.name
    try:
        for number, line in enumerate(read_text(path, base.MAX_JSON_BYTES).split("\n"), 1):
            place = f"line {number} of {path.name}"
            if line.strip():
                yield base.parse_json(line, dict[str, Any])
    except Unreadable as error:
        raise Unreadable(f"has workloads that cannot be used: {place} {error}") from None


def _read(path: Path, benchmark: Benchmark, workloads_of: Callable[[Path, str], _Listed]) -> Problem:
    try:
        definition = base.read_json(path, Definition)
        benchmark = replace(benchmark, name=definition.name)
        times = _published_times(path.with_name("metadata.json"))
        return _problem(path, benchmark, definition, workloads_of(path, definition.name), times)
    except Unreadable as error:
        return base.refused(path, benchmark, f"{printable(path.name)} {error}")


def _problem(
    path: Path, benchmark: Benchmark, definition: Definition, listed: _Listed, times: dict[int, _Times]
) -> Problem:
    _refuse_special_rules(definition)
    workloads = _typed(listed, definition, benchmark)
    names = told_apart([base.spelled(workload.axes) for workload in workloads])
    records = tuple(
        WorkloadRecord(
            name=name,
            json=msgspec.json.encode(listed[index]).decode(),
            timed=_varies(workloads[index], definition),
            baseline_ms=times[index].baseline_latency_ms if index in times else None,
            bound_ms=times[index].sol_ms if index in times else None,
        )
        for index, name in enumerate(names)
    )
    given = {name for workload in workloads for name, spec in workload.inputs.items() if spec.type != "random"}
    source = _SOURCE.format(
        arguments=" ".join(", ".join(definition.inputs).split()),
        outputs=" ".join(", ".join(definition.outputs).split()),
        reference=base.block(definition.reference),
        definition=base.literal(msgspec.to_builtins(replace(definition, reference=""))),
        workloads=base.literal(
            [
                {"name": record.name, "workload": msgspec.to_builtins(one), "timed": record.timed}
                for record, one in zip(records, workloads, strict=True)
            ]
        ),
        by_name=benchmark.format == "sol-execbench",
        given=sorted(given),
    )
    return base.problem_at(path, source, replace(benchmark, workloads=records))


def _varies(workload: WorkloadSchema, definition: Definition) -> bool:
    """Whether an input differs between calls. Recorded integers may be offsets or indices, so no change is safe."""
    for name, tensor in definition.inputs.items():
        kind = workload.inputs[name].type if name in workload.inputs else "random"
        is_scaled = "float" in tensor.dtype and "float4" not in tensor.dtype
        if kind in ("random", "custom") or (kind == "safetensors" and is_scaled):
            return True
    return False


def _refuse_special_rules(definition: Definition) -> None:
    """Comparing elements would fail right answers to these, and checking less would pass wrong ones."""
    if definition.op_type == "sampling":
        raise Unreadable("is judged by the distribution of 500,000 draws, which keval does not test")
    if definition.name.startswith("dsa_topk_indexer"):
        raise Unreadable("is judged by the scores of the chosen indices, which keval does not compute")


def _typed(listed: _Listed, definition: Definition, benchmark: Benchmark) -> list[WorkloadSchema]:
    if not listed:
        raise Unreadable("has no workloads")
    try:
        workloads = msgspec.convert(listed, list[WorkloadSchema])
    except msgspec.ValidationError as error:
        raise Unreadable(f"has a workload of another form: {error}") from None
    if benchmark.format == "sol-execbench":
        return workloads
    is_moe = definition.op_type == "moe" or "moe_fp8_block_scale" in definition.name
    return [
        replace(one, tolerance=ToleranceSchema(required_matched_ratio=0.95 if is_moe else 1.0)) for one in workloads
    ]


def _published_times(path: Path) -> dict[int, _Times]:
    """The leaderboard's times by workload, which are no part of the data set. Some copies keep them beside it."""
    with suppress(Unreadable, LookupError, TypeError, msgspec.ValidationError):
        rows = base.read_json(path, dict[str, Any])["sol"]["per_workload"]
        return {times.index: times for times in msgspec.convert(rows, list[_Times])}
    return {}
