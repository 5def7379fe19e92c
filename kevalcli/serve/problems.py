"""The problems that an operator serves. A request can only name one: their code is trusted."""

import difflib
from pathlib import Path

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission, digest
from kevalcli.intake import load_problem, load_problems, load_submission
from kevalcli.intake.problems import Catalogue
from kevalcli.intake.selection import check_per_problem, select_problems


class UnknownProblem(UsageError):
    pass


class Problems:
    """Read once, from `problem` or `problems` in the settings. `levels` and `only` narrow the latter."""

    def __init__(self, settings: Settings) -> None:
        one, folder = settings.problem, Path(settings.problems)
        found = Catalogue([load_problem(Path(one))] if one else load_problems([folder]), one or str(folder))
        check_per_problem(found, settings)
        self.all = found.problems if one else select_problems(found, settings)
        self._catalogue = Catalogue(self.all, "this server", remote=True)
        self._packages, self._hidden_paths = settings.packages, settings.hidden_paths()
        load_submission("pass", self.all[0], self._packages)  # a wrong --package is refused now

    def named(self, name: str) -> Problem:
        """By its name, or as a data set knows it: `L1/19`, `L1/19_ReLU` or `level1/19_ReLU.py`."""
        pairing = self._catalogue.find(name)
        if pairing and pairing.problem and not pairing.notices:  # a notice would say that it is a guess
            return pairing.problem
        if pairing and pairing.why_not:
            raise UnknownProblem(pairing.why_not)
        nearest = difflib.get_close_matches(name[:200], [problem.name for problem in self.all], n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise UnknownProblem(f"there is no problem named {name[:200]!r}.{hint}")

    def submission(self, problem: str, kernel_code: str, entrant: str) -> Submission:
        """It is named by its code, so that a run folder has one row for each source."""
        found = self.named(problem)
        loaded = load_submission(kernel_code, found, self._packages, self._hidden_paths)
        code = digest(loaded.source, loaded.files, loaded.solution, loaded.rejected)
        return replace(loaded, name=f"{found.name}/{code[:12]}.py", entrant=entrant, origin=entrant)
