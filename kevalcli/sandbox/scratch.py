"""Remove a folder in which confined code has worked."""

import contextlib
import os


def remove(folder: str) -> None:
    """`shutil.rmtree` gives up on a folder without permissions, and on one nested past the recursion limit."""
    try:
        os.rmdir(folder)
    except FileNotFoundError:
        return
    except OSError:
        quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
        for argv in (["chmod", "-R", "u+rwx", "--", folder], ["rm", "-rf", "--", folder]):
            with contextlib.suppress(OSError):
                os.waitpid(os.posix_spawnp(argv[0], argv, {}, file_actions=quiet), 0)
