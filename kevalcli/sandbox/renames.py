"""The first Landlock, of Linux 5.13 to 5.18, refuses every rename from one folder to another.

Triton and Inductor publish each cache file that way, so there a rename has to become a copy.
"""

import errno
import os
import shutil
import tempfile
from typing import Any


def copy_where_refused() -> None:
    """Make `os.rename` and `os.replace` work for files between any folders that this process can write to."""
    rename = os.replace

    def moving(source: Any, target: Any, **folders: Any) -> None:
        try:
            rename(source, target, **folders)
        except OSError as error:
            if error.errno != errno.EXDEV or folders or not os.path.isfile(source):
                raise
            descriptor, beside = tempfile.mkstemp(dir=os.path.dirname(os.path.abspath(target)))
            os.close(descriptor)
            shutil.copy(source, beside)
            rename(beside, target)
            os.remove(source)

    os.rename = os.replace = moving  # type: ignore[assignment]
