"""Run a program that may do anything, so that it harms nothing. `docs/confinement.md` has the rules."""

from winze.run.confine.limits import Limits
from winze.run.confine.process import ConfinedProcess
from winze.run.confine.scratch import Scratch

__all__ = ["ConfinedProcess", "Limits", "Scratch"]
