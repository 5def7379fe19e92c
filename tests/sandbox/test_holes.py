"""Which sets of layers are enough."""

import pytest

from kevalcli.core.errors import KevalError
from kevalcli.core.settings import Settings
from kevalcli.sandbox.holes import check_sandbox


@pytest.mark.parametrize(("missing", "danger"), [(["landlock"], "read your files"), (["seccomp"], "local services")])
def test_a_hole_is_refused_unless_it_is_allowed(missing, danger):
    with pytest.raises(KevalError, match=f"{danger}.*--allow-unconfined"):
        check_sandbox(Settings(), missing)
    assert danger in check_sandbox(Settings(allow_unconfined=True), missing)


def test_namespaces_are_needed_only_on_demand():
    assert check_sandbox(Settings(), ["namespaces"]) == ""
    with pytest.raises(KevalError, match="namespaces"):
        check_sandbox(Settings(require_sandbox=True, allow_unconfined=True), ["namespaces"])
