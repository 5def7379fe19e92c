"""The supervisor of one confined command: `python -S launcher.py LIFELINE`, with the request on standard input."""

import marshal
import os
import signal
import sys
import types


def main() -> None:
    # Stand in for the two packages, whose own imports would double the start-up time.
    folder = os.path.dirname(os.path.abspath(__file__))
    for name, path in (("kevalcli", os.path.dirname(folder)), ("kevalcli.sandbox", folder)):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [path]
    from kevalcli.sandbox.process import Sandbox, supervise

    sandbox, argv, env = marshal.loads(sys.stdin.buffer.read())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def body() -> None:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.nice(10)  # compilers yield to measurements
        try:
            os.execvpe(argv[0], argv, env)
        except OSError as error:
            os.write(2, f"{argv[0]}: {error.strerror}\n".encode())
            os._exit(127)

    supervise(Sandbox(*sandbox), int(sys.argv[1]), body)


if __name__ == "__main__":
    main()
