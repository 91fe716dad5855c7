"""The one way in which a benchmark fails."""

from pathlib import Path

LOG_LINES_SHOWN = 15


class BenchError(Exception):
    """Something could not be built or measured. The message says what."""

    @classmethod
    def with_log(cls, problem: str, log: Path) -> "BenchError":
        ending = log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
        return cls("\n".join([f"{problem}. The end of {log}:", *ending]))
