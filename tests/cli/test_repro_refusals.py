import pytest

from kevalcli.cli.repro import command
from kevalcli.core.errors import UsageError
from kevalcli.core.status import Status
from tests.report.made_up import failed, invoke, write_run
from tests.report.versions import over


@pytest.mark.parametrize("status", [status for status in Status if status.machine_fault])
@pytest.mark.parametrize("flags", [[], ["--workload", "large"]])
def test_what_was_not_judged_has_no_failure_to_repeat(tmp_path, status, flags):
    unjudged = failed("relu/a.py", status, "why")
    run = write_run(tmp_path, [over({"small": failed(), "large": unjudged}) if flags else unjudged])
    with pytest.raises(UsageError, match=f"was not judged.*no failing call.*{status}: why"):
        invoke(command, run, "a.py", "-o", tmp_path / "repro.py", *flags)
