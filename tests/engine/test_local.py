"""One engine of two CPU slots and a GPU that does not answer."""

import os
import signal
from concurrent.futures import wait
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from kevalcli.core.errors import KevalError
from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.inventory import Slot, find_slots
from kevalcli.engine.engine import Engine
from kevalcli.engine.local import LocalWorkers
from tests.engine import kernels
from tests.engine.kernels import QUICK, RIGHT, WRONG, children, family, running, submission, wait_until

BROKEN_GPU = Slot("cuda:7", "a lost GPU", uuid="GPU-00000000-0000-0000-0000-000000000000", arch="9.0")


@pytest.fixture(scope="module")
def rig():
    slots = [replace(slot, name=slot.label) for slot in find_slots("cpu", 2)]
    notes, before = [], children(os.getpid())
    with Engine(Settings(**QUICK), note=notes.append, workers=LocalWorkers([*slots, BROKEN_GPU])) as engine:
        yield SimpleNamespace(engine=engine, notes=notes, started=lambda: children(os.getpid()) - before)


def verdicts(engine, *sources):
    return [future.result().status for future in [engine.submit(submission(source)) for source in sources]]


def test_a_device_that_does_not_work_is_retired(rig):
    assert verdicts(rig.engine, RIGHT, WRONG, RIGHT) == [Status.OK, Status.INCORRECT, Status.OK]
    wait_until(lambda: any(note.startswith("cuda:7 is retired") for note in rig.notes))


def test_both_judges_work_and_each_times_its_own_reference(rig):
    timed = Settings(trials=1, probes=False, time_budget=0.05)
    rows = [future.result() for future in [rig.engine.submit(submission(RIGHT), timed) for _ in range(2)]]
    assert {row.device for row in rows} == {"cpu:0", "cpu:1"}
    assert all(row.ref_samples_ms for row in rows) and rows[0].ref_samples_ms != rows[1].ref_samples_ms


def test_judges_share_one_build(rig):
    built = submission(kernels.cpp())
    prebuilt = rig.engine.build(built).result()
    rows = [future.result() for future in [rig.engine.submit(built, prebuilt=prebuilt), rig.engine.submit(built)]]
    assert [(row.status, row.build_s) for row in rows] == [(Status.OK, prebuilt.seconds)] * 2


def test_it_outlives_its_fork_server(rig):
    (server,) = rig.started()
    under_way = [rig.engine.submit(submission(RIGHT)) for _ in range(4)]
    os.kill(server, signal.SIGKILL)
    assert [future.result().status for future in under_way] == [Status.OK] * 4
    assert verdicts(rig.engine, RIGHT, WRONG) == [Status.OK, Status.INCORRECT]
    assert server not in rig.started()


def test_cancelling_stops_work_that_runs(rig):
    hanging = [rig.engine.submit(submission(kernels.HANGS), Settings(**QUICK, timeout=3600)) for _ in range(2)]
    wait_until(lambda: all(future.running() for future in hanging))
    assert all(future.cancel() for future in hanging) and rig.engine.pending == 0
    assert rig.engine.submit(submission(RIGHT)).result(timeout=120).status is Status.OK


def test_closing_fails_what_is_unfinished_and_leaves_no_process(rig):
    """Last, since it closes the engine."""
    importing = kernels.model("return x", "time.sleep(3600)\nfrom torch.utils import cpp_extension")
    busy = [rig.engine.submit(submission(source)) for source in (kernels.HANGS, kernels.HANGS, importing)]
    wait_until(lambda: all(future.running() for future in busy))
    queued, cancelled = (rig.engine.submit(submission(RIGHT)) for _ in range(2))
    assert cancelled.cancel()
    processes = family(*rig.started())
    rig.engine.close()
    assert not wait([*busy, queued, cancelled], timeout=0).not_done
    assert all(isinstance(future.exception(), KevalError) for future in (*busy, queued))
    wait_until(lambda: not running(processes))
    with pytest.raises(KevalError, match="closed"):
        rig.engine.submit(submission(RIGHT))
