"""The sandbox that confines untrusted code, runners and compilers alike, by Linux's own mechanisms."""

from kevalcli.sandbox.command import Finished, run
from kevalcli.sandbox.policy import Policy

__all__ = ["Finished", "Policy", "run"]
