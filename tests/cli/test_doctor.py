"""What `keval doctor` says of Nsight Compute."""

import pytest
from click.testing import CliRunner

from kevalcli.cli import doctor
from kevalcli.device import cards
from kevalcli.sandbox.command import available_layers


@pytest.mark.parametrize(
    ("installed", "admin_only", "state", "said"),
    [
        (False, 1, "missing", "--counters does nothing: ncu is not installed. It comes with the CUDA toolkit"),
        (True, 1, "missing", "NVreg_RestrictProfilingToAdminUsers=0"),
        (True, 0, "ok", "/ncu"),
    ],
    ids=["absent", "not permitted", "usable"],
)
def test_doctor_says_what_counters_need(tmp_path, monkeypatch, installed, admin_only, state, said):
    if installed:
        (tmp_path / "ncu").touch(0o755)
    (tmp_path / "params").write_text(f"ModifyDeviceFiles: 1\nRmProfilingAdminOnly: {admin_only}\n")
    monkeypatch.setattr(cards, "DRIVER_PARAMETERS", tmp_path / "params")
    available_layers()  # its answer is kept for later tests, so it must see the real PATH
    for name in ("PATH", "CUDA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    done = CliRunner().invoke(doctor.command)
    (line,) = [line for line in done.output.splitlines() if line.split()[1] == "ncu"]
    assert done.exit_code == 0 and line.startswith(state) and said in line
