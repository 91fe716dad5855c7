"""A running campaign as a screen that redraws in place."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import IO, Self, cast

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.rule import Rule
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from winze.fuzz.figures import Figures
from winze.fuzz.folder import Saved
from winze.report import phrases
from winze.report.terminal import PROGRESS, RESULTS, printable

# A frame takes milliseconds of a core that a worker wants.
_SECONDS_PER_FRAME = 0.45
_SECONDS_HIGHLIGHTED = 3
_SECONDS_UNTIL_STALLED = 300
_MAX_NEWS = 14
_MAX_LATEST = 4
_FIXED_ROWS = 10  # the frame, the figures, the rules, the cursor's line and one to spare


class LiveScreen:
    """All text goes in as `Text`, which Rich never reads as markup."""

    def __init__(self, title: str, earlier: Iterable[Saved]) -> None:
        self._title = printable(title)
        self._figures = Figures()
        self._step: Spinner | None = Spinner("line", Text("Starting"))
        self._seen: set[str] = set()
        self._news: deque[Saved] = deque(maxlen=_MAX_NEWS)
        self._latest: deque[Saved] = deque(maxlen=_MAX_LATEST)
        self._drawn = 0.0
        self._opened = time.time()
        self._runs_at_step: int | None = None
        for saved in sorted(earlier, key=lambda saved: saved.seconds):
            self.found(saved)
        self._console = Console(file=cast(IO[str], PROGRESS))
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> Self:
        self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._step = None
        self._live.stop()

    def preparing(self, text: str) -> None:
        self._step, self._runs_at_step = Spinner("line", Text(printable(text))), None
        self._live.refresh()

    def notice(self, text: str) -> None:
        lines = "\n".join(map(printable, text.split("\n")))
        self._console.print(Text.assemble(("Note: ", "bold yellow"), lines))

    def found(self, saved: Saved) -> None:
        self._latest.append(saved)
        if (gist := phrases.gist(saved)) not in self._seen:
            self._seen.add(gist)
            self._news.append(saved)

    def update(self, figures: Figures) -> None:
        self._figures = figures
        if self._runs_at_step is None:
            self._runs_at_step = figures.runs
        elif figures.runs > self._runs_at_step:
            self._step = None
        if time.monotonic() - self._drawn >= _SECONDS_PER_FRAME:
            self._drawn = time.monotonic()
            self._live.refresh()

    def is_gone(self) -> bool:
        return RESULTS.is_gone() or PROGRESS.is_gone()

    def _render(self) -> RenderableType:
        if not self._latest:
            return self._step or Text()
        room = max(self._console.height - _FIXED_ROWS, 2)
        latest = list(self._latest)[-max(room // 3, 1) :]
        news = list(self._news)[-(room - len(latest)) :]
        body = Group(
            self._figures_table(),
            self._step or self._state_line(),
            Rule(Text("what the program said for the first time", "dim"), align="left", style="dim"),
            self._finds_table(news, prominent=True),
            Rule(Text("latest finds", "dim"), align="left", style="dim"),
            self._finds_table(latest, prominent=False),
        )
        title, hint = Text(self._title, "bold"), Text("Ctrl-C stops; the same command resumes", "dim")
        panel = Panel(body, title=title, title_align="left", subtitle=hint, subtitle_align="right")
        # The cursor rests on an empty line, where an echoed ^C cannot wrap and shift the next frame.
        return Group(panel, Text())

    def _figures_table(self) -> Table:
        figures = self._figures
        table = Table.grid(*(Column(no_wrap=True, ratio=ratio) for ratio in (4, 5, 3)), expand=True)
        table.add_row(
            _figure("time", phrases.duration(figures.seconds)),
            _figure("edges", f"{figures.edges:,} of {figures.total_edges:,}"),
            _figure("crashes", f"{figures.crashes:,}", "bold red" if figures.crashes else "bold"),
        )
        table.add_row(
            _figure("runs", f"{figures.runs:,}"),
            _figure("corpus", f"{figures.corpus:,}"),
            _figure("hangs", f"{figures.hangs:,}", "bold yellow" if figures.hangs else "bold"),
        )
        last_find = f"{phrases.duration(self._quiet_seconds())} ago" if figures.last_find else "none yet"
        table.add_row(
            _figure("speed", f"{figures.runs_per_second:,.0f}/s"),
            _figure("last", last_find),
            _figure("workers", str(figures.workers)),
        )
        return table

    def _quiet_seconds(self) -> float:
        return max(time.time() - self._figures.last_find, 0)

    def _state_line(self) -> Text:
        line = _figure("mode", phrases.mode(self._figures), "")
        if min(self._quiet_seconds(), time.time() - self._opened) > _SECONDS_UNTIL_STALLED:
            line.append("  Stalled: try seeds (-i) or a dictionary (-x)", "yellow")
        return line

    def _finds_table(self, finds: Sequence[Saved], *, prominent: bool) -> Table:
        table = Table.grid(
            Column(width=7, justify="right", style="dim"),
            Column(width=7, justify="right", style="dim"),
            Column(width=9, no_wrap=True),
            Column(ratio=1, no_wrap=True),
            padding=(0, 1),
            expand=True,
        )
        for saved in finds:
            colour = {"crashes": "red", "hangs": "yellow"}.get(saved.folder, "")
            if saved.folder == "queue" and saved.exit_status == 0:
                colour = "green"
            is_fresh = self._figures.seconds - saved.seconds < _SECONDS_HIGHLIGHTED
            weight = "dim" if not prominent else "bold" if is_fresh else ""
            table.add_row(
                phrases.duration(saved.seconds),
                f"#{saved.number}",
                Text(phrases.ending(saved), colour),
                Text(phrases.message(saved) or "(no message)", f"{weight} {colour}".strip()),
            )
        return table


def _figure(label: str, value: str, style: str = "bold") -> Text:
    return Text.assemble((f"{label:8}", "dim"), (value, style), no_wrap=True, overflow="ellipsis")
