import subprocess
import sys

import pytest

from tests.sandbox.confined import need

UNDER_THE_FIRST_LANDLOCK = """
import os, sys
from kevalcli.sandbox import landlock
from kevalcli.sandbox import libc
from kevalcli.sandbox import renames
landlock.abi = lambda: 1
libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
landlock.restrict(["/"], ["."])
if sys.argv[1] == "True":
    renames.copy_where_refused()
os.replace("draft/kernel", "kernel")
"""


@pytest.mark.parametrize("copying", [False, True])
def test_a_file_moves_up_a_folder_only_by_a_copy(copying, tmp_path):
    need("landlock")
    (tmp_path / "draft").mkdir()
    (tmp_path / "draft/kernel").write_text("code")
    subprocess.run([sys.executable, "-c", UNDER_THE_FIRST_LANDLOCK, str(copying)], cwd=tmp_path, capture_output=True)
    files = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"kernel" if copying else "draft/kernel": "code"}
