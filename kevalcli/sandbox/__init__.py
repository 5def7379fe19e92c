"""The sandbox that confines untrusted code, runners and compilers alike, by Linux's own mechanisms."""

from kevalcli.sandbox.command import Finished, run
from kevalcli.sandbox.policy import SandboxPolicy

__all__ = ["Finished", "SandboxPolicy", "run"]
