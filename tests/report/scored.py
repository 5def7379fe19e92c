"""Scores and notes of made-up rows."""

from kevalcli.core.result import WorkloadResult
from kevalcli.core.status import Status
from kevalcli.report.scores import score
from kevalcli.report.scores.notes import notes
from kevalcli.report.scores.scored_row import ScoredRow
from tests.report.made_up import failed


def attempts(results):
    return [ScoredRow.of(result, 0.05) for result in results]


def scores(results, problems=(), **options):
    return score.score(attempts(results), problems, **options)


def notes_of(field):
    return notes(field, attempts(field.results()), [])


def fragile(name="relu/f.py", speedup=9.0, **fields):
    timing = {"time_ms": 1.0, "ref_time_ms": speedup, "speedup": speedup, "samples_ms": (1.0,)}
    return failed(name, Status.FRAGILE, "fails on signed inputs", robust=False, compiled=True, **timing | fields)


def workloads(speedups, **fields):
    return tuple(
        WorkloadResult(workload=name, status=Status.OK, correct=True, time_ms=1.0, ref_time_ms=s, speedup=s, **fields)
        for name, s in speedups.items()
    )
