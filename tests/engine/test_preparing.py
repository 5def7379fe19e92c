"""A judge that waits for builds does a problem's share of the work meanwhile."""

import threading

import pytest

from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.inventory import find_slots
from kevalcli.engine.flow import Flow
from kevalcli.engine.forks import Forks
from kevalcli.engine.judges import JudgeProcess
from kevalcli.ipc import handle
from kevalcli.judge import protocol
from kevalcli.judge.protocol import Prebuilt, Task
from tests.engine.kernels import PROBLEM, RIGHT, WRONG, cpp, submission, wait_until

TIMED = Settings(trials=1, probes=False, energy=False, time_budget=0.05)


@pytest.fixture(scope="module")
def forks():
    with Forks([handle.ENTRY, protocol.ENTRY]) as forks:
        yield forks


@pytest.fixture(scope="module")
def judge(forks, cache_dir):
    judge = JudgeProcess(forks, find_slots("cpu")[0], cache_dir, ())
    yield judge
    judge.close()
    judge.join()


def prepared_rows(judge, problem, *sources):
    files = [submission(source, problem) for source in sources]
    judge.prepare(files[0].problem, TIMED)
    return [judge.evaluate(Task(file, TIMED)) for file in files]


def test_the_first_row_counts_the_preparation(judge):
    first, second = prepared_rows(judge, PROBLEM, WRONG, RIGHT)
    assert (first.status, second.status) == (Status.INCORRECT, Status.OK)
    assert first.eval_s > first.stages_s["ahead"] > 0
    assert "ahead" not in second.stages_s and second.speedup > 0


@pytest.mark.parametrize(("fault", "cause"), [("1 / 0", "ZeroDivisionError"), ("__import__('os').abort()", "SIGABRT")])
def test_a_broken_problem_is_named_in_the_row(judge, fault, cause):
    (row,) = prepared_rows(judge, PROBLEM.replace("(x - 0.5).relu()", fault), RIGHT)
    assert row.status is Status.PROBLEM_ERROR and cause in row.reason
    assert judge.evaluate(Task(submission(RIGHT), TIMED)).status is Status.OK


class SlowBuilds(Flow):
    """Its builds end when they are let go."""

    def __init__(self, judge):
        self.let_go, self.prepared = threading.Event(), []
        super().__init__(TIMED, [judge], 1, False, print, {judge: self._fail_to_prepare})

    def _fail_to_prepare(self, problem, settings):
        self.prepared.append(problem)
        raise OverflowError("this must cost neither the judge nor a row")

    def _build(self, submission, settings):
        self.let_go.wait()
        return Prebuilt(), ()

    def _stop_building(self):
        self.let_go.set()


def test_only_unbuilt_files_that_will_be_timed_are_prepared_for(forks, cache_dir):
    builds = f"{RIGHT}# load_inline"
    unbuilt, untimed, plain = (submission(text, f"{PROBLEM}# {n}") for n, text in enumerate((builds, builds, RIGHT)))
    with SlowBuilds(JudgeProcess(forks, find_slots("cpu")[0], cache_dir, ())) as flow:
        futures = [flow.submit(plain), flow.submit(untimed, Settings(no_timing=True)), flow.submit(unbuilt)]
        wait_until(lambda: flow.prepared)
        flow.let_go.set()
        assert [future.result().status for future in futures] == [Status.OK] * 3
    assert flow.prepared == [unbuilt.problem]


@pytest.mark.gpu
def test_a_gpu_measures_the_reference_while_the_file_builds(evaluate_gpu):
    evaluate_gpu(RIGHT, PROBLEM, no_timing=True)  # the judge has started
    row = evaluate_gpu(cpp(), f"{PROBLEM}# new to the judge")
    assert row.status is Status.OK and row.ref_energy_mj > 0
    assert row.stages_s["ahead"] > 0 and not any("held the GPU" in warning for warning in row.warnings)
