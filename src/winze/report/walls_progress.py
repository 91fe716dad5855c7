"""The progress of `winze walls` on standard error: a bar on a terminal, else a line for each step."""

import os
import time
from typing import IO, TYPE_CHECKING, Self, cast

from winze.report.terminal import PROGRESS, printable

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_PER_FRAME, _SECONDS_PER_LINE = 0.1, 5


class WallsProgress:
    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._step, self._shown = "", 0.0
        if PROGRESS.isatty() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown"):
            from rich import console, progress  # slow to import

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                console=console.Console(file=cast(IO[str], PROGRESS)),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task("Starting", total=None)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def notice(self, text: str) -> None:
        if self._bar:
            self._bar.console.print(printable(text), markup=False, highlight=False, emoji=False)
        else:
            PROGRESS.say(text)

    def progress(self, step: str, done: float, total: float) -> None:
        now = time.monotonic()
        if step == self._step and now - self._shown < (
            _SECONDS_PER_FRAME if self._bar else _SECONDS_PER_LINE
        ):
            return
        self._step, self._shown = step, now
        if self._bar:
            self._bar.update(self._task, description=step, completed=done, total=total, refresh=True)
        else:
            PROGRESS.say(f"{step} [{min(done / total, 1):.0%}]")
