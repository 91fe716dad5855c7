"""Failures that reach the user as a message and an exit status, never as a traceback."""


class WinzeError(Exception):
    """The message names the cause and the next step."""

    exit_status = 2


class UsageError(WinzeError):
    """Bad arguments or bad input files."""


class TargetError(WinzeError):
    """The target cannot be run as given."""


class MachineError(WinzeError):
    """The machine failed winze: a full disk, a missing kernel feature."""

    exit_status = 3
