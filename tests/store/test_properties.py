import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from kevalcli.core.status import Status
from kevalcli.store import load_run
from tests.store.rows import evaluate, row, saved, submission, table, writer

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
texts = st.text(st.characters(codec="utf-8") | st.sampled_from('\r\n",;=\x00\x85\u2028'), max_size=20)


@seeded
@given(name=texts, reason=texts.filter(bool), log=texts, error=st.floats(), samples=st.lists(st.floats(), max_size=4))
@example(name="a", reason="inf", log="\r\n", error=float("nan"), samples=[float("inf"), float("-inf")])
@example(name="a", reason="null", log="", error=float("-inf"), samples=[5e-324])
def test_any_row_comes_back_as_it_went_in(name, reason, log, error, samples):
    item = submission(name, source=log)
    result = row(item, Status.INCORRECT, reason=reason, log=log, max_abs_err=error, samples_ms=tuple(samples))
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        with writer(out, [item]) as run:
            run.append(item, result)
        stored = load_run(out)
        assert repr(stored.results) == repr([replace(result, log="")])  # By repr, as NaN does not equal itself.
        assert (stored.log(result), stored.source(result)) == (log, log)
        (typed,) = pq.read_table(out / "results.parquet").to_pylist()
        assert (typed["reason"], repr(typed["max_abs_err"])) == (reason, repr(error))
        assert len((out / "results.csv").read_text(encoding="utf-8").splitlines()) == 2
        assert table(out)[0]["max_abs_err"] == repr(error)


def test_half_of_a_surrogate_pair_is_escaped(tmp_path):
    item = submission("a")
    with writer(tmp_path, [item], problems="caf\udce9") as run:
        run.append(item, row(item, Status.CRASHED, reason="\ud800", log="\ud800"))
    assert load_run(tmp_path).results[0].reason == r"\ud800"


@seeded
@given(share=st.floats(0, 1), padding=st.sampled_from([b"", b"\0" * 64]))
def test_a_journal_cut_anywhere_resumes(share, padding):
    submissions = [submission(name) for name in "abc"]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        evaluate(out, submissions)
        data = (out / "results.jsonl").read_bytes()
        left = data[: round(share * len(data))] + padding
        (out / "results.jsonl").write_bytes(left)
        whole = sum(line.endswith(b"}") for line in left.split(b"\n"))
        assert len(load_run(out).results) == whole
        assert evaluate(out, submissions) == [item.name for item in submissions[whole:]]
        assert len(table(out)) == len((out / "results.jsonl").read_bytes().splitlines()) == 3


commands = st.tuples(
    st.dictionaries(st.sampled_from("abc"), st.sampled_from(["one", "two"])),
    st.sampled_from([1, 1, 2]),
    st.lists(st.sampled_from([Status.OK, Status.INCORRECT, Status.SKIPPED]), max_size=3),
)


@seeded
@given(st.lists(commands, min_size=2, max_size=5))
def test_any_history_of_interrupted_commands_matches_a_dictionary(history):
    verdicts = {}
    with tempfile.TemporaryDirectory() as project:
        folder = Path(project, "results")
        for sources, seed, statuses in history:
            shutil.rmtree(Path(project, "submissions"), ignore_errors=True)
            submissions = [saved(Path(project), name, source) for name, source in sorted(sources.items())]
            keys = {item.name: (item.name, item.source, seed) for item in submissions}
            expected = {name: verdicts[key] for name, key in keys.items() if key in verdicts}
            with writer(Path(folder), submissions, seed=seed) as run:
                assert {result.submission: result.status for result in run.kept} == expected
                assert [item.name for item in run.pending] == [name for name in keys if name not in expected]
                for item, status in zip(run.pending, statuses, strict=False):
                    run.append(item, row(item, status))
                    expected[item.name] = status
                    if not status.machine_fault:
                        verdicts[keys[item.name]] = status
            stored = load_run(folder)
            assert [(result.submission, result.status) for result in stored.results] == sorted(expected.items())
            assert [(line["submission"], line["status"]) for line in table(Path(folder))] == sorted(expected.items())
            assert {entry.name for entry in stored.missing} == keys.keys() - expected.keys()
