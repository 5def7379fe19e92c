"""A judge that waits for builds does a problem's share of the work meanwhile."""

import threading

import pytest

from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.inventory import find_slots
from kevalcli.engine.engine import Engine
from kevalcli.engine.local import LocalWorkers
from kevalcli.judge.protocol import Prebuilt
from tests.engine.kernels import PROBLEM, RIGHT, WRONG, cpp, submission

TIMED = Settings(trials=1, probes=False, energy=False, time_budget=0.05)


class SlowBuilds(LocalWorkers):
    """The CPU, scheduled as a GPU is. Its builds end once a problem has been measured ahead."""

    def __init__(self):
        super().__init__(find_slots("cpu"))
        self.on_gpu, self.measured_ahead, self.let_go = True, [], threading.Event()

    def judges(self):
        (judge,) = super().judges()
        measure_ahead = judge.measure_ahead

        def noted(request):
            self.measured_ahead.append(request.problem)
            self.let_go.set()
            return measure_ahead(request)

        judge.measure_ahead = noted
        return [judge]

    def build(self, submission, settings):
        self.let_go.wait()
        return Prebuilt(), ()


@pytest.fixture(scope="module")
def rig():
    with Engine(TIMED, workers=(workers := SlowBuilds())) as engine:
        yield engine, workers


def unbuilt(source, problem):
    return submission(f"{source}\nfrom torch.utils import cpp_extension", problem)


def test_only_unbuilt_files_that_will_be_timed_are_measured_ahead_for(rig):
    engine, workers = rig
    plain, untimed, timed = submission(RIGHT), unbuilt(RIGHT, f"{PROBLEM}# 1"), unbuilt(WRONG, f"{PROBLEM}# 2")
    futures = [engine.submit(plain), engine.submit(untimed, Settings(no_timing=True)), engine.submit(timed)]
    rows = [future.result() for future in futures]
    assert [row.status for row in rows] == [Status.OK, Status.OK, Status.INCORRECT]
    assert workers.measured_ahead == [timed.problem]
    assert rows[2].eval_s > rows[2].stages_s["ahead"] > 0 and "ahead" not in rows[0].stages_s


@pytest.mark.parametrize(("fault", "cause"), [("1 / 0", "ZeroDivisionError"), ("__import__('os').abort()", "SIGABRT")])
def test_a_broken_problem_is_named_in_the_row(rig, fault, cause):
    engine, workers = rig
    workers.let_go.clear()
    row = engine.submit(unbuilt(RIGHT, PROBLEM.replace("(x - 0.5).relu()", fault))).result()
    assert row.status is Status.PROBLEM_ERROR and cause in row.reason
    assert engine.submit(submission(RIGHT)).result().status is Status.OK


@pytest.mark.gpu
def test_a_gpu_measures_the_reference_while_the_file_builds(evaluate_gpu):
    evaluate_gpu(RIGHT, PROBLEM, no_timing=True)  # the judge has started
    row = evaluate_gpu(cpp(), f"{PROBLEM}# new to the judge")
    assert row.status is Status.OK and row.ref_energy_mj > 0
    assert row.stages_s["ahead"] > 0 and not any("held the GPU" in warning for warning in row.warnings)
