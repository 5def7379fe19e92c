import pytest

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.engine.cluster.plan import Placement, plan


def nodes(*resources):
    return [{"NodeID": f"n{number}", "Alive": True, "Resources": r} for number, r in enumerate(resources)]


def test_each_gpu_gets_a_judge_and_all_other_cores_build():
    dead = {"NodeID": "dead", "Alive": False, "Resources": {"CPU": 8, "GPU": 8}}
    wanted = plan([*nodes({}, {"CPU": 64}, {"CPU": 32, "GPU": 4}), dead], Settings())
    assert wanted.gpu and wanted.placements == [Placement()] * 4
    assert wanted.builders == 64 + 32 - 4 * 3


def test_cpu_slots_are_counted_for_each_node():
    wanted = plan(nodes({"CPU": 4, "GPU": 1}, {"CPU": 4}), Settings(device="cpu", cpu_slots=2))
    assert not wanted.gpu and wanted.placements == [
        Placement("n0", 0),
        Placement("n0", 1),
        Placement("n1", 0),
        Placement("n1", 1),
    ]


@pytest.mark.parametrize("cpus", [1, 2, 3, 7, 96])
@pytest.mark.parametrize("gpus", [0, 1, 3, 8])
def test_judges_always_leave_room_for_a_build(cpus, gpus):
    wanted = plan(nodes({"CPU": cpus, "GPU": gpus}), Settings(cpu_slots=3))
    assert wanted.judge_cpus * len(wanted.placements) + wanted.build_cpus <= cpus
    assert wanted.judge_cpus < 1 or wanted.judge_cpus == int(wanted.judge_cpus)


@pytest.mark.parametrize(
    ("resources", "device", "message"),
    [({"CPU": 2}, "cuda", "offers a GPU"), ({"CPU": 2, "GPU": 2}, "cuda:1", "Ray chooses"), ({}, "cpu", "a CPU")],
)
def test_what_the_cluster_cannot_give_is_refused(resources, device, message):
    with pytest.raises(UsageError, match=message):
        plan(nodes(resources), Settings(device=device))
