"""Which problems a server has, and the names that reach them."""

import csv

import pytest

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.serve.problems import Problems, UnknownProblem
from tests.engine.kernels import PROBLEM, RIGHT


@pytest.fixture
def table(tmp_path):
    """With the columns of KernelBench's data set. Two levels share a name."""
    rows = [(1, "19_ReLU", 19), (2, "19_ReLU", 19), (1, "20_Tanh", 20)]
    with open(path := tmp_path / "problems.csv", "w", newline="") as file:
        header = ("code", "level", "name", "problem_id")
        csv.writer(file).writerows([header, *((f"{PROBLEM}# {row}", *row) for row in rows)])
    return str(path)


def test_a_problem_is_found_by_what_its_data_set_says_of_it(table):
    problems = Problems(Settings(problems=table))
    names = {problems.submission(name, RIGHT, "a").name for name in ("20_Tanh", "L1/20", "level1/20_Tanh", "20")}
    assert [name.partition("/")[0] for name in names] == ["20_Tanh"]
    assert [problems.named(name).level for name in ("L1/19", "L2/19", "level2/19_ReLU")] == [1, 2, 2]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("19_ReLU", "fits several"),
        ("19", "fits several"),
        ("L2/20", "no level 2, problem 20"),
        ("level2/20_Tanh", "no problem named"),
        ("L2/20_Tanh", "no problem named"),
        ("folder/20_Tanh", "no problem named"),
    ],
)
def test_a_problem_is_never_guessed(table, name, said):
    with pytest.raises(UnknownProblem, match=said) as refusal:
        Problems(Settings(problems=table)).named(name)
    assert "--problems" not in str(refusal.value)


@pytest.mark.parametrize("form", ["L{}/19_ReLU", "level{}/19_ReLU.py", "KernelBench/level{}/19_ReLU.py"])
def test_a_name_may_follow_its_level(table, form):
    assert [Problems(Settings(problems=table)).named(form.format(level)).level for level in (1, 2)] == [1, 2]


def test_a_problem_that_the_config_leaves_out_is_not_served(table):
    problems = Problems(Settings(problems=table, levels=[2], per_problem={"20_Tanh": {"atol": 0.1}}))
    assert [problem.name for problem in problems.all] == ["level2/19_ReLU"]
    with pytest.raises(UnknownProblem):
        problems.named("20_Tanh")


def test_settings_for_a_misspelt_problem_are_refused(table):
    with pytest.raises(UsageError, match="Did you mean '20_Tanh'"):
        Problems(Settings(problems=table, per_problem={"20_Than": {"atol": 0.1}}))


def test_texts_that_are_unreadable_in_different_ways_have_a_row_each(table):
    problems = Problems(Settings(problems=table))
    assert len({problems.submission("20_Tanh", text, "a").name for text in ("", "\0", "\ud800", "a.py")}) == 4
