"""Who may be on a GPU together. The lease knows a card only by its UUID, so none is needed."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from kevalcli.judge.runners.lease import lease
from tests.engine.kernels import wait_until

OTHER_RUN = "from kevalcli.judge.runners.lease import lease\nwith lease({!r}, {}): pass"


@pytest.fixture
def uuid():
    name = f"GPU-{secrets.token_hex(8)}"
    yield name
    for path in Path("/tmp").glob(f"keval-{name}*.lock"):
        path.unlink()


def is_blocked(pid):
    return any("->" in line and str(pid) in line.split() for line in Path("/proc/locks").read_text().splitlines())


@pytest.mark.parametrize(("first", "second"), [(True, True), (True, False), (False, True), (False, False)])
def test_only_runs_that_do_not_measure_share_a_card_whatever_their_tmpdir(uuid, tmp_path, first, second):
    with lease(uuid, exclusive=first):
        command = [sys.executable, "-c", OTHER_RUN.format(uuid, second)]
        other = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)})
        wait_until(lambda: other.poll() is not None or is_blocked(other.pid))
        assert (other.poll() is None) == (first or second)
    assert other.wait() == 0
