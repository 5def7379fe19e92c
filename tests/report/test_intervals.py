import math
import random

import pytest

from kevalcli.report.scores import intervals


@pytest.mark.parametrize(
    ("passes", "problems", "bounds"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718)), (20, 20, (0.8389, 1))],
)
def test_a_share_has_wilsons_interval(passes, problems, bounds):
    estimate = intervals.share(passes, problems)
    assert (estimate.low, estimate.high) == pytest.approx(bounds, abs=1e-4)


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (4, 3.182), (6, 2.571), (30, 2.045)])
def test_a_geometric_mean_has_students_interval(count, t):
    estimate = intervals.geometric_mean([math.e, 1 / math.e] * (count // 2))
    assert math.log(estimate.high) == pytest.approx(t / math.sqrt(count - 1), rel=1e-3)


def test_one_problem_gives_a_geometric_mean_no_interval():
    assert intervals.geometric_mean([3.0]) == intervals.Statistic(3.0, None, None)


@pytest.mark.parametrize(("problems", "wins", "losses"), [(10, 0.3, 0.3), (20, 0.05, 0.0), (100, 0.3, 0.1)])
def test_the_interval_of_a_difference_holds_the_truth_19_times_in_20(problems, wins, losses):
    draw = random.Random(0).choices
    trials = (draw((1, -1, 0), (wins, losses, 1 - wins - losses), k=problems) for _ in range(2000))
    misses = sum(intervals.paired_shares(trial, problems).excludes(wins - losses) for trial in trials)
    assert misses / 2000 < 0.065
