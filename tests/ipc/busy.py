"""An entry for the fork server, whose threads and short-lived children keep writing to a file."""

import os
import threading


def main(fd):
    def write():
        while True:
            os.write(fd, b".")

    threading.Thread(target=write).start()
    while True:
        if os.fork() == 0:
            os.write(fd, b"c")
            os._exit(0)
        os.wait()
        os.waitpid(os.posix_spawnp("true", ["true"], {}), 0)
