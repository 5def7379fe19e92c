import io

from rich.console import Console

from kevalcli.core.result import Result
from kevalcli.core.sources import Problem, Submission
from kevalcli.core.status import Status
from kevalcli.report.watch import WatchReport

PROBLEM, LARGER = Problem(name="p", source="n = 1"), Problem(name="p", source="n = 2")
FILE = Submission(name="a.py", source="", problem=PROBLEM)


def timed(ms):
    return Result.of(FILE, Status.OK, time_ms=ms, time_low_ms=ms * 0.95, time_high_ms=ms * 1.05)


def test_a_time_is_compared_with_the_last_one_on_the_same_problem():
    report = WatchReport(Console(file=(printed := io.StringIO())))
    for result in (timed(4.0), Result.of(FILE, Status.COMPILE_ERROR, "a typo"), timed(2.0), timed(2.1), timed(3.0)):
        report.show(result, PROBLEM)
    report.show(timed(9.0), LARGER)
    typo, faster, same, slower, larger = (line for line in printed.getvalue().splitlines() if "Since" in line)
    assert "ok -> compile_error" in typo and "2.00x faster" in faster and "noise" in same and "slower" in slower
    assert larger.endswith("still ok.")


def test_speedups_tell_saves_apart_where_their_times_are_too_noisy():
    report = WatchReport(Console(file=(printed := io.StringIO())))
    for ms in (1.0, 1.5, 1.5, 1.0):
        speedup = {"speedup": 1 / ms, "speedup_low": 0.95 / ms, "speedup_high": 1.05 / ms}
        report.show(Result.of(FILE, Status.OK, time_ms=ms, time_low_ms=ms / 2, time_high_ms=ms * 2, **speedup), PROBLEM)
    slower, same, faster = (line for line in printed.getvalue().splitlines() if "Since" in line)
    assert "slower" in slower and "noise" in same and "faster" in faster


def test_a_restored_file_is_not_compared_with_its_own_row():
    report = WatchReport(Console(file=(printed := io.StringIO()), width=200))
    row = Result.of(FILE, Status.OK, time_ms=1.0, eval_s=2.5)
    for result in (row, Result.of(FILE, Status.INCORRECT, "a typo"), row):
        report.recall(result, PROBLEM)
    assert printed.getvalue().endswith("incorrect -> ok; this is its earlier row, not measured again.\n")
