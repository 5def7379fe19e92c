import pytest
from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.status import Status
from kevalcli.store import load_run, merging
from tests.store.rows import MACHINE, MATMUL, RELU, evaluate, row, saved, submission, table, writer

A, B, C = submission("a"), submission("b"), submission("c", MATMUL)


def merge(paths, out):
    merging.merge([load_run(path, details=False) for path in paths], out)
    return load_run(out)


def test_merged_shards_equal_one_run_and_resume(tmp_path):
    evaluate(tmp_path / "1", [A, B], shard="1/2", jobs=2)
    evaluate(tmp_path / "2", [C], shard="2/2", jobs=8)
    evaluate(tmp_path / "whole", [A, B, C])
    for _ in range(2):
        merged = merge([tmp_path / "1", tmp_path / "2"], tmp_path / "merged")
        assert table(tmp_path / "merged") == table(tmp_path / "whole")
    assert merged.settings.shard is None
    assert [problem.name for problem in merged.problems] == ["matmul", "relu"]
    assert (merged.source(merged.results[0]), merged.log(merged.results[0])) == (C.source, f"log of {C.name}")
    assert evaluate(tmp_path / "merged", [A, B, C]) == []


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (B, {"trials": 3}, r"runs: trials is 5 in \S+1 and 3 in \S+2\. "),
        (B, {"per_problem": {"relu": {"atol": 0.5}}}, "for problem relu, atol is unset in .* and 0.5"),
        (B, {"machine": replace(MACHINE, device="Other")}, 'device is "Test GPU" in .* and "Other"'),
        (B, {"machine": replace(MACHINE, driver="590.2")}, 'driver is "580.1" in .* and "590.2"'),
        (B, {"machine": replace(MACHINE, versions={"torch": "2.10.0"})}, 'torch is "2.9.0" in .* and "2.10.0"'),
        (B, {"machine": replace(MACHINE, versions={"triton": "3.5.0"})}, 'triton is unset in .* and "3.5.0"'),
        (A, {"machine": replace(MACHINE, sandbox_missing=("landlock",))}, "relu/a.py, and their sandboxes differ"),
        (replace(B, problem=replace(RELU, source="new")), {}, "problem relu's source"),
        (replace(A, source="new"), {}, "different versions of relu/a.py"),
    ],
)
def test_unlike_runs_are_refused_by_name(tmp_path, other, options, message):
    evaluate(tmp_path / "1", [A])
    evaluate(tmp_path / "2", [other], **options)
    with pytest.raises(UsageError, match=message):
        merge([tmp_path / "1", tmp_path / "2"], tmp_path / "merged")
    assert not (tmp_path / "merged").exists()


@pytest.mark.parametrize("order", ["12", "21"])
def test_a_verdict_beats_a_machine_fault(tmp_path, order):
    evaluate(tmp_path / "1", [A], Status.SKIPPED)
    evaluate(tmp_path / "2", [A], Status.INCORRECT)
    merged = merge([tmp_path / name for name in order], tmp_path / "merged")
    assert [result.status for result in merged.results] == [Status.INCORRECT]


def test_the_merged_run_claims_only_the_sandbox_that_every_part_had(tmp_path):
    evaluate(tmp_path / "1", [A], machine=replace(MACHINE, sandbox=("landlock", "seccomp")), only=["relu"])
    weaker = replace(MACHINE, sandbox=("seccomp",), sandbox_missing=("landlock",))
    evaluate(tmp_path / "2", [C], machine=weaker, only=["matmul"])
    merged = merge([tmp_path / "1", tmp_path / "2"], tmp_path / "merged")
    assert merged.machine == weaker
    assert merged.settings.only == ["relu", "matmul"]


def test_a_part_is_never_overwritten(tmp_path):
    evaluate(tmp_path, [A])
    with pytest.raises(UsageError, match="one of the runs"):
        merge([tmp_path], tmp_path)


def test_a_run_that_is_there_is_never_shrunk(tmp_path):
    evaluate(tmp_path / "all", [A, B, C], Status.INCORRECT)
    mended = replace(A, source="# mended\n")
    with writer(tmp_path / "part", [mended, B]) as run:
        run.append(mended, row(mended, samples_ms=(1.0, 2.0)))
    merged = merge([tmp_path / "part"], tmp_path / "all")
    assert [line["status"] for line in table(tmp_path / "all")] == ["incorrect", "ok", "incorrect"]
    assert (merged.results[1].samples_ms, merged.source(merged.results[1])) == ((1.0, 2.0), "# mended\n")

    evaluate(tmp_path / "unlike", [A], trials=3)
    with pytest.raises(UsageError, match="trials is 5"):
        merge([tmp_path / "unlike"], tmp_path / "all")
    assert len(table(tmp_path / "all")) == 3


def test_a_merged_run_still_knows_its_files(tmp_path):
    a, b = saved(tmp_path, "a"), saved(tmp_path, "b", origin="elsewhere/far")
    evaluate(tmp_path / "shards/1", [a, b])
    merge([tmp_path / "shards/1"], tmp_path / "merged")
    evaluate(tmp_path / "merged", [a])
    assert len(table(tmp_path / "merged")) == 2
