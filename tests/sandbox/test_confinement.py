"""Which sets of layers are enough."""

import pytest

from kevalcli.core.errors import KevalError
from kevalcli.core.settings import Settings
from kevalcli.sandbox.confinement import check_confinement


@pytest.mark.parametrize(("missing", "danger"), [(["landlock"], "read your files"), (["seccomp"], "local services")])
def test_a_hole_is_refused_unless_it_is_allowed(missing, danger):
    with pytest.raises(KevalError, match=f"{danger}.*--allow-unconfined"):
        check_confinement(Settings(), missing)
    assert danger in check_confinement(Settings(allow_unconfined=True), missing)


def test_namespaces_are_needed_only_on_demand():
    assert check_confinement(Settings(), ["namespaces"]) == ""
    with pytest.raises(KevalError, match="namespaces"):
        check_confinement(Settings(require_sandbox=True, allow_unconfined=True), ["namespaces"])
