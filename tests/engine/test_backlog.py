from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.engine.backlog import Backlog, TaskFuture
from kevalcli.judge.protocol import Task


def task(problem):
    """Problems given as text all have one name."""
    return TaskFuture(Task(Submission(name="s.py", source="", problem=Problem(name="p", source=problem)), Settings()))


def backlog_of(problems):
    backlog = Backlog()
    for problem in problems:
        backlog.add(task(problem))
    return backlog


def take(backlog, judge):
    return backlog.take(judge).task.submission.problem.source


def test_each_judge_stays_with_a_problem_of_its_own():
    backlog = backlog_of("aababb")
    assert [take(backlog, judge) for judge in (1, 2, 2, 1, 1, 2)] == list("abbaab")
    assert not backlog


def test_an_idle_judge_helps_with_the_last_problem():
    backlog = backlog_of("aa")
    assert [take(backlog, 1), take(backlog, 2)] == ["a", "a"]


def test_the_problem_of_a_retired_judge_is_free():
    backlog = backlog_of("aab")
    take(backlog, 1)
    backlog.leave(1)
    assert take(backlog, 2) == "a"


def test_a_steady_stream_does_not_starve_another_problem():
    backlog, taken = backlog_of("aab"), []
    for _ in range(100):
        taken.append(take(backlog, 1))
        backlog.add(task("a"))
    assert "b" in taken
