"""The problems that an operator serves. A request can only name one: their code is trusted."""

import difflib
from pathlib import Path

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission, digest
from kevalcli.intake import load_problem, load_problems, load_submission


class UnknownProblem(UsageError):
    pass


class Problems:
    """Read once, from `problem` or `problems` in the settings."""

    def __init__(self, settings: Settings) -> None:
        one, folder = settings.problem, Path(settings.problems)
        self.all = [load_problem(Path(one))] if one else load_problems([folder])
        self._by_name = {problem.name: problem for problem in self.all}
        self._packages = settings.packages
        load_submission("pass", self.all[0], self._packages)  # a wrong --package is refused now

    def named(self, name: str) -> Problem:
        if name not in self._by_name:
            nearest = difflib.get_close_matches(name[:200], self._by_name, n=1)
            hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
            raise UnknownProblem(f"there is no problem named {name[:200]!r}.{hint}")
        return self._by_name[name]

    def submission(self, problem: str, kernel_code: str, entrant: str) -> Submission:
        """It is named by its code, so that a run folder has one row for each source."""
        loaded = load_submission(kernel_code, self.named(problem), self._packages)
        return replace(loaded, name=f"{problem}/{digest(loaded.source)[:12]}.py", entrant=entrant, origin=entrant)
