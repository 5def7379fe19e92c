"""What the problems and adapters that the readers write need when they run, in a judge or in a runner."""


class Unsupported(Exception):
    """A problem or a workload cannot be run. The message gives the cause."""


class NoFunction(Exception):
    """A solution lacks the function that it names as its entry point."""
