import itertools
import math
import random

import pytest

from kevalcli.core.notices import Code
from kevalcli.core.status import FailureKind, Status
from kevalcli.report.scores.intervals import Statistic
from kevalcli.report.scores.score import pass_at_k
from kevalcli.report.scores.scored_row import Counting
from tests.report.made_up import failed, kernelbench, passed
from tests.report.scored import fragile, scores


def score(*arguments, **options):
    return scores(*arguments, **options).scores


def problems(count, level=1):
    return [(level, kernelbench(number, level=level)["problem"]) for number in range(1, count + 1)]


def values(estimates):
    return {name: estimate and pytest.approx(estimate.value) for name, estimate in estimates.items()}


def test_fast_p_counts_strictly_faster_passes_against_every_problem():
    speedups = [0.5, 1.0, 2.0, 4.0]
    results = [passed(**kernelbench(n), time=1.0, ref=speedup) for n, speedup in enumerate(speedups, 1)]
    (entry,) = score([*results, failed(**kernelbench(5))], problems(10))
    assert values(entry.scores.fast_p) == {"0": 0.4, "0.5": 0.3, "0.8": 0.3, "1": 0.2, "1.5": 0.2, "2": 0.1}
    assert entry.scores.geomean.value == pytest.approx(math.sqrt(2))
    assert (entry.problems, entry.correct, entry.missing) == (10, 4, 5)


def test_only_sample_0_counts_for_speed_and_every_sample_for_pass_at_k():
    results = [
        failed(**kernelbench(1, 0)),
        passed(**kernelbench(1, 1)),
        failed(**kernelbench(1, 2)),
        passed(**kernelbench(2, 2)),
    ]
    (entry,) = score(results, problems(2), ks=[1, 2, 3, 4])
    assert entry.scores.fast_p["0"].value == 0 and entry.scores.geomean is None
    assert values(entry.scores.pass_at_k) == {"1": 1 / 3, "2": 2 / 3, "3": 1, "4": None}


@pytest.mark.parametrize(("correct", "k"), list(itertools.product(range(6), range(1, 6))))
def test_pass_at_k_is_the_share_of_draws_that_hold_a_pass(correct, k):
    draws = list(itertools.combinations([True] * correct + [False] * (5 - correct), k))
    assert pass_at_k(5, correct, k) == pytest.approx(sum(map(any, draws)) / len(draws))


def test_the_robust_variant_fails_fragile_passes_and_needs_probes():
    results = [passed(**kernelbench(1), robust=True), passed(**kernelbench(2), ref=8.0, robust=False)]
    (entry,) = score(results, problems(2))
    assert (entry.scores.fast_p["1"].value, entry.scores.geomean.value) == pytest.approx((1, 4))
    assert (entry.robust.fast_p["1"].value, entry.robust.geomean.value) == pytest.approx((0.5, 2))
    assert entry.robust.pass_at_k["1"].value == 0.5
    assert score([passed(**kernelbench(1))], problems(1))[0].robust is None


def test_an_untimed_run_has_no_speed_scores():
    (entry,) = score([passed(**kernelbench(1), time=None)], problems(2))
    assert (entry.scores.fast_p["0"].value, entry.scores.fast_p["1"], entry.scores.geomean) == (0.5, None, None)
    assert entry.untimed == 1


def test_the_machines_faults_are_counted_and_earn_nothing():
    results = [failed(**kernelbench(n), status=status) for n, status in enumerate(Status, 1) if status != Status.OK]
    (entry,) = score(results, [])
    assert (entry.machine_faults, entry.problems, entry.scores.fast_p["0"].value) == (3, 12, 0)


def test_every_entrant_faces_each_level_that_anyone_entered():
    results = [
        passed(**kernelbench(1, entrant="a")),
        passed(**kernelbench(1, entrant="b"), ref=3.0),
        passed(**kernelbench(1, level=2, entrant="a")),
    ]
    found = score(results, [*problems(2), *problems(3, level=2), *problems(9, level=3)])
    assert [(s.level, s.entrant, s.correct, s.problems) for s in found] == [
        (1, "b", 1, 2),
        (1, "a", 1, 2),
        (2, "a", 1, 3),
        (2, "b", 0, 3),
        ("all", "a", 2, 5),
        ("all", "b", 1, 5),
    ]


def test_the_interval_is_the_binomial_one_and_ignores_row_order():
    results = [passed(**kernelbench(n), ref=1 + n / 100) for n in range(1, 121)]
    (entry,) = score(results, problems(400))
    half = 1.96 * math.sqrt(0.3 * 0.7 / 400)
    estimate = entry.scores.fast_p["1"]
    assert (estimate.low, estimate.high) == pytest.approx((0.3 - half, 0.3 + half), abs=0.006)
    random.Random(0).shuffle(results)
    assert score(results, reversed(problems(400))) == [entry]


def test_the_geometric_mean_does_not_overflow():
    (entry,) = score([passed(**kernelbench(n), ref=1000.0) for n in range(1, 251)], [])
    assert entry.scores.geomean.value == pytest.approx(1000)


def test_n_counts_samples_and_not_their_numbers():
    (entry,) = score([passed(**kernelbench(1, 7)), passed(**kernelbench(2, 9))], problems(2))
    assert values(entry.scores.pass_at_k) == {"1": 1}


def test_a_fragile_row_has_a_speedup_and_earns_nothing():
    (entry,) = score([fragile(**kernelbench(1)), passed(**kernelbench(2), robust=True)], problems(2))
    assert [estimate.value for estimate in entry.scores.named().values()] == [0.5] * 5 + [0, 2, 0.5]
    assert (entry.correct, entry.speedups[Counting.ALL]) == (1, [2])


def test_failures_of_every_sample_are_counted_by_kind():
    shapes = [failed(**kernelbench(1, n), failure_kind=FailureKind.WRONG_SHAPE) for n in range(2)]
    (entry,) = score([fragile(**kernelbench(2)), *shapes, passed(**kernelbench(3))], [])
    assert list(entry.failure_kinds.items()) == [("wrong_shape", 2), ("failed_probe", 1)]


def noticed(code):
    return {"warnings": ("text",), "notices": (code,)}


@pytest.mark.parametrize(
    ("rows", "fast_1"),
    [
        ([{"own_kernel_share": 0.9}, {"own_kernel_share": 0.04}], 0.5),
        ([{"own_kernel_share": 0.9}, {"own_kernel_share": 0.9, **noticed(Code.IS_REFERENCE)}], 0.5),
        ([{"own_kernel_share": 0.9}, {}], 0.5),
        ([noticed(Code.NO_OWN_KERNELS), noticed(Code.IS_REFERENCE)], 0),
        ([noticed(Code.NO_OWN_KERNELS), {}], None),
    ],
)
def test_own_kernels_are_scored_where_they_were_measured(rows, fast_1):
    found = scores([passed(**kernelbench(n), **row) for n, row in enumerate(rows, 1)])
    (entry,) = found.scores
    assert (entry.scores.fast_p["1"].value, entry.own_kernels and entry.own_kernels.fast_p["1"].value) == (1, fast_1)
    assert (Counting.OWN_KERNELS in found.countings()) == (fast_1 is not None)


def test_a_pass_in_reduced_precision_is_scored_at_both_speedups():
    tf32 = passed(**kernelbench(1), ref=8.0, reduced_speedup=0.5, **noticed(Code.REDUCED_PRECISION))
    (entry,) = score([tf32, passed(**kernelbench(2))], [])
    figures = [(m.fast_p["1"].value, m.geomean.value) for m in (entry.scores, entry.same_precision)]
    assert figures == [pytest.approx((1, 4)), pytest.approx((0.5, 1))]


def test_a_difference_is_paired_so_that_it_is_clear_where_the_intervals_overlap():
    solved = {"a": range(1, 61), "b": range(1, 51), "c": range(52, 101)}
    results = [
        passed(**kernelbench(n, entrant=e), ref=n * (4.0 if e == "a" else 2.0)) for e in solved for n in solved[e]
    ]
    found = scores(results, problems(100))
    first, second = (entry.scores.fast_p["1"] for entry in found.scores[:2])
    a_b, b_c = found.differences
    assert first.low < second.high and (a_b.entrant, a_b.versus, a_b.both_timed) == ("a", "b", 50)
    assert a_b.difference.fast_p["1"].value == pytest.approx(0.1) and a_b.difference.fast_p["1"].excludes(0)
    assert a_b.difference.geomean.low == pytest.approx(2)
    assert not b_c.difference.fast_p["1"].excludes(0) and b_c.difference.geomean is None
    against_a = scores(results, problems(100), versus="a").differences
    assert [(d.entrant, d.difference.fast_p["0"].value) for d in against_a] == [("b", -0.1), ("c", -0.11)]


def test_a_score_on_one_problem_has_the_interval_of_its_timing():
    row = passed("relu/a.py", reduced_speedup=1.5, notices=(Code.REDUCED_PRECISION,), warnings=("in TF32",))
    (entry,) = scores([row]).scores
    assert entry.scores.geomean == Statistic(row.speedup, row.speedup_low, row.speedup_high)
    assert entry.same_precision.geomean == Statistic(1.5, None, None)
    (entry,) = scores([row, failed("gelu/a.py")]).scores
    assert entry.scores.geomean == Statistic(row.speedup, None, None)
