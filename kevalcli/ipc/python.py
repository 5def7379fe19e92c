"""The command line of a new Python."""

import sys


def python_module(name: str) -> list[str]:
    """Like `python -P -m name`, which Python 3.10 lacks: the working folder stays off the import path."""
    run = f"import runpy; runpy.run_module({name!r}, run_name='__main__', alter_sys=True)"
    return [sys.executable, "-c", f"import sys; sys.path[:] = filter(None, sys.path); {run}"]
