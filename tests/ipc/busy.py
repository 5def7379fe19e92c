"""An entry for the fork server, whose threads and short-lived children keep counting in a mapped file.

They make no system call for that: one that had begun before a pause may still end during it.
"""

import mmap
import os
import threading


def main(fd):
    counts = memoryview(mmap.mmap(fd, 0)).cast("Q")

    def count():
        while True:
            counts[0] += 1

    threading.Thread(target=count).start()
    while True:
        if os.fork() == 0:
            counts[1] += 1
            os._exit(0)
        os.wait()
        os.waitpid(os.posix_spawnp("true", ["true"], {}), 0)
