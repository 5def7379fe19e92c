import math
import random

import pytest

from kevalcli.stats.estimate import Estimate, averaged, median_of


@pytest.mark.parametrize(("rounds", "calls", "between"), [(3, 24, 0), (3, 24, 0.1), (12, 1, 0), (8, 5, 0.05)])
def test_the_interval_holds_the_true_median_nine_times_in_ten(rounds, calls, between):
    chance = random.Random(1)

    def holds():
        shifts = [chance.gauss(0, between) for _ in range(rounds)]
        low, high = median_of([[math.exp(chance.gauss(s, 0.05)) for _ in range(calls)] for s in shifts]).interval()
        return low <= 1 <= high

    assert sum(holds() for _ in range(1000)) >= 900


def test_an_outlier_moves_neither_the_median_nor_its_interval():
    assert median_of([[1.0] * 10, [1.0] * 9 + [500.0], [1.0] * 10]) == (1.0, 0.0)


def test_a_ratio_adds_the_errors_in_quadrature():
    assert Estimate(6, 0.03).over(Estimate(2, 0.04)) == (3, pytest.approx(0.05))


def test_means_run_across_rounds_and_leave_out_an_unfinished_one():
    assert averaged([[1, 3, 5], [7], [9], [11, 13]], 2, reach=99) == [[2], [6], [10]]
    assert averaged([[1], [3]], 4, reach=99) == [[2]]


def test_a_median_of_means_does_not_jump_between_two_kinds_of_call():
    def median(slow_share, size):
        chance = random.Random(1)
        calls = [[chance.gauss(67 if chance.random() < slow_share else 65, 0.2) for _ in range(4)] for _ in range(200)]
        return median_of(averaged(calls, size, reach=3)).value

    assert median(0.55, 1) - median(0.45, 1) > 1
    assert median(0.55, 4) - median(0.45, 4) < 0.3


def test_a_stall_does_not_carry_its_neighbours_away():
    assert averaged([[4, 4, 4, 10_000]] * 2, 4, reach=3) == [[4.75]] * 2


def test_two_rounds_far_apart_give_an_interval_as_wide_as_their_samples():
    low, high = median_of([[0.17] * 7, [0.8] * 5]).interval()
    assert (low, high) == pytest.approx((0.17 / (0.8 / 0.17), 0.8))
