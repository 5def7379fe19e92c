"""A reference's figures outlive a run, and nothing that they depend on."""

import pytest
import torch

from kevalcli.core.sections import Clock
from kevalcli.device.tuning import GPU
from kevalcli.ipc.messages import ActivityTotal
from kevalcli.judge.measure.cost import Cost
from kevalcli.judge.measure.energy import Power
from kevalcli.judge.measure.floor import Work
from kevalcli.judge.measure.reference_figures import ReferenceFigures
from kevalcli.judge.measure.saved import SavedFigures
from kevalcli.judge.measure.timing import DeviceTiming, Timing
from kevalcli.judge.runners.exchange import Window


def figures(disturbance=""):
    own = Timing(GPU, Clock.DEVICE, rounds=[[0.1, 0.11]], host=[0.01] * 2)
    windows = [Window(0.4, 0.07, 64)] * 2
    timing = DeviceTiming(GPU, Clock.DEVICE, rounds=[[0.1, 0.1]], windows=windows, host=[0.01] * 2, own=own)
    cost = Cost([ActivityTotal("kernel", "k", 1, 0.1)], 2.0, 30.0, Power(300.0, 0.2))
    return ReferenceFigures(timing, disturbance, Work(64, 8, torch.bfloat16), 0.1, 0.0, cost=cost)


def test_it_comes_back_whole_and_only_for_the_same_card_problem_and_data(tmp_path):
    (data := tmp_path / "data.txt").write_text("1")
    saved, first = SavedFigures(tmp_path, "card"), figures()
    saved.save("problem", [str(data)], first)
    again = saved.load("problem", [str(data)])
    assert (again.timing, again.cost, again.work) == (first.timing, first.cost, first.work)
    assert saved.load("another", [str(data)]) is None
    assert SavedFigures(tmp_path, "another card").load("problem", [str(data)]) is None
    data.write_text("2")
    assert saved.load("problem", [str(data)]) is None


def test_a_disturbed_one_is_not_kept(tmp_path):
    saved = SavedFigures(tmp_path, "card")
    saved.save("problem", [], figures(disturbance="the GPU was slowed by heat"))
    assert saved.load("problem", []) is None


@pytest.mark.gpu
def test_a_later_run_does_not_measure_the_reference_again(tmp_path):
    from kevalcli import Evaluator
    from tests.ipc.sources import problem, submission

    def row():
        with Evaluator(device="cuda:0", probes=False) as evaluator:
            return evaluator.evaluate(submission(), problem(top=f"# {tmp_path}", shape=(8192, 8192)))

    first, second = row(), row()
    assert first.ref_energy_mj == second.ref_energy_mj > 0 and first.energy_mj != second.energy_mj
