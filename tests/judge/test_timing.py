"""From the judge's windows on a GPU to a call's time. All figures are microseconds."""

from types import SimpleNamespace

import pytest

from kevalcli.core.sections import Clock, CostSection, TimeSection
from kevalcli.device.tuning import GPU
from kevalcli.ipc.messages import ActivityTotal
from kevalcli.judge.measure.cost import Cost
from kevalcli.judge.measure.figures import with_launches, with_slow_python
from kevalcli.judge.measure.timing import DeviceTiming, Timing
from kevalcli.judge.runners.exchange import Window

SWITCHES, EMPTY_CALL = 292, 1.5


def timing(true, claimed=None, switches=SWITCHES, empty=SWITCHES + EMPTY_CALL, steps=70, host=10):
    windows = [Window((true + switches) / 1e3, steps / 1e3, 0)] * 12
    own = claimed and Timing(GPU, Clock.DEVICE, rounds=[[claimed / 1e3] * 12], host=[host / 1e3] * 12)
    made = DeviceTiming(GPU, Clock.DEVICE, windows=windows, host=[0.01] * 12, empty_ms=empty / 1e3, own=own)
    made.add(SimpleNamespace(windows=windows))
    return made


@pytest.mark.parametrize(
    ("submission", "expected"),
    [
        (timing(2000), 2000),
        (timing(20, claimed=19.7), 19.7),
        (timing(20, claimed=25), 25),
        (timing(20, claimed=90, host=850), 20),
        (timing(0.1, claimed=90, host=850), 1.35),
        (timing(20, claimed=2), 19.4),
        (timing(1.6, claimed=0.5), 1.35),
        (timing(14, claimed=0.5, switches=0), 13.4),
        (timing(20, claimed=2, steps=570), 514.8),
        (timing(2000, empty=350), 1998.7),
        (timing(10, claimed=10, empty=350), 10),
    ],
    ids=[
        "long",
        "borne out",
        "worse by its own word",
        "its own events waited for the host",
        "nor does that word take it below an empty kernel",
        "forged",
        "forged below an empty kernel",
        "with no switch",
        "worked during the judge's steps",
        "a disturbed empty call is not subtracted",
        "nor does it harm an honest call",
    ],
)
def test_the_time_that_a_row_gets(submission, expected):
    assert 1e3 * submission.confirmed(timing(1000)).median.value == pytest.approx(expected)


def test_a_short_reference_shows_that_the_switches_have_become_quicker():
    reference, forger = (timing(10, claimed, switches=SWITCHES - 4) for claimed in (10, 1))
    assert 1e3 * forger.confirmed(reference).median.value == pytest.approx(10 - 1.3 - 0.6)
    assert forger.is_contradicted(reference) and not reference.is_contradicted(reference)


def test_the_references_events_may_wait_for_the_host_too():
    reference = timing(20, claimed=90, host=850)
    assert 1e3 * reference.confirmed(reference).median.value == pytest.approx(20)


def test_a_longer_call_needs_fewer_windows():
    assert timing(200).has_enough_windows and not timing(80).has_enough_windows


def test_the_intervals_of_many_short_launches_hold_what_another_process_reads():
    time = TimeSection(time_ms=0.02, time_high_ms=0.0204, ref_time_ms=0.098, speedup=4.9, speedup_high=5)
    wider = with_launches(time, CostSection(launches=1, ref_launches=25), GPU)
    assert 4.5 < wider.speedup_low < 0.093 / 0.02 and 0.0204 < wider.time_high_ms < 0.0205
    assert with_launches(time, CostSection(launches=9, ref_launches=25), GPU).speedup_low == wider.speedup_low


@pytest.mark.parametrize("empty", [305, 315, 350])
def test_a_disturbed_empty_call_of_the_references_changes_neither_time(empty):
    reference = timing(100, claimed=100, empty=empty)
    assert 1e3 * reference.confirmed(reference).median.value == pytest.approx(100)
    assert 1e3 * timing(20, claimed=20).confirmed(reference).median.value == pytest.approx(20)
    assert 1e3 * timing(20, claimed=2).confirmed(reference).median.value == pytest.approx(20 - 1.3 - 0.6)


def profiled(launches, busy, host):
    return Cost([ActivityTotal("kernel", "k", launches, busy / 1e3)], lone_call_ms=host / 1e3)


def section(time, reference, clock):
    speedup = reference / time
    ends = {"time_low_ms": time / 1e3, "time_high_ms": time / 1e3, "speedup_low": speedup, "speedup_high": speedup}
    return TimeSection(time_ms=time / 1e3, ref_time_ms=reference / 1e3, speedup=speedup, clock=clock, **ends)


WAITS, QUEUED = Clock.DEVICE_AND_HOST, Clock.DEVICE


@pytest.mark.parametrize(
    ("time", "cost", "clock", "least", "host_bound"),
    [
        pytest.param(743, profiled(25, busy=50, host=1700), WAITS, 50, True, id="near the head start"),
        pytest.param(5000, profiled(300, busy=600, host=6000), WAITS, 4090, True, id="far beyond it"),
        pytest.param(752, profiled(150, busy=130, host=700), WAITS, 130, True, id="profiled on a quick core"),
        pytest.param(71, profiled(25, busy=50, host=850), QUEUED, 71, False, id="queued in time"),
        pytest.param(300, profiled(2, busy=20, host=90), WAITS, 300, True, id="synchronises"),
        pytest.param(9100, profiled(2, busy=9000, host=9100), WAITS, 9100, False, id="long and synchronises"),
        pytest.param(743, Cost(lone_call_ms=1.7), WAITS, 743, None, id="no profile"),
    ],
)
def test_the_intervals_reach_what_a_process_with_quicker_python_reads(time, cost, clock, least, host_bound):
    quick = profiled(1, busy=19, host=10)
    as_reference = with_slow_python(section(20, time, QUEUED), quick, cost, clock)
    assert (as_reference.speedup_low, as_reference.speedup_high) == pytest.approx((least / 20, time / 20))
    assert as_reference.ref_host_bound is host_bound
    as_submission = with_slow_python(section(time, 20, clock), cost, quick, QUEUED)
    assert (1e3 * as_submission.time_low_ms, 1e3 * as_submission.time_high_ms) == pytest.approx((least, time))
    assert (as_submission.speedup_low, as_submission.speedup_high) == pytest.approx((20 / time, 20 / least))


@pytest.mark.parametrize(
    ("rounds_ms", "steady"),
    [
        ([[600]], False),
        ([[600], [601]], True),
        ([[600], [603]], False),
        ([[30], [30], [30]], False),
        ([[30], [30], [30], [30.05]], True),
        ([[31], [30], [30], [30], [30]], False),
    ],
)
def test_long_calls_that_agree_need_no_more(rounds_ms, steady):
    assert DeviceTiming(GPU, Clock.DEVICE, rounds=rounds_ms).is_steady is steady
