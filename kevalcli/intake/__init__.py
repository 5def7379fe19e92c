"""Finding, reading, cleaning and pairing submissions, problems and configs. Nothing here runs their code."""

from kevalcli.intake.config import load_settings
from kevalcli.intake.discovery import Found, discover
from kevalcli.intake.entry_points import entry_point_names
from kevalcli.intake.inspection import Inspection, inspect_source
from kevalcli.intake.precision import with_stated_precision
from kevalcli.intake.problems import load_problem, load_problems
from kevalcli.intake.selection import is_like, names_problem
from kevalcli.intake.submissions import load_submission

__all__ = [
    "Found",
    "Inspection",
    "discover",
    "entry_point_names",
    "inspect_source",
    "is_like",
    "load_problem",
    "load_problems",
    "load_settings",
    "load_submission",
    "names_problem",
    "with_stated_precision",
]
