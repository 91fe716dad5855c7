"""The wording that the live screen, the plain lines and the summaries of a campaign share."""

import re
import signal

from winze.fuzz.figures import Figures
from winze.fuzz.folder import Saved
from winze.report.terminal import printable

_MAX_MESSAGE_CHARACTERS = 200
_NUMBER = re.compile(r"0x[0-9a-fA-F]+|-?[0-9]+")


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{seconds:.1f}s"


def counted(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def holdings(figures: Figures) -> str:
    return (
        f"{counted(figures.edges, 'edge', 'edges')}, {counted(figures.corpus, 'input', 'inputs')}, "
        f"{counted(figures.crashes, 'crash', 'crashes')}, {counted(figures.hangs, 'hang', 'hangs')}"
    )


def mode(figures: Figures) -> str:
    if figures.mode is None:
        return "not known yet"
    return printable(f"{figures.mode} ({figures.reason})" if figures.reason else figures.mode)


def ending(saved: Saved) -> str:
    if saved.folder == "hangs":
        return "hang"
    if saved.signal:
        names = {number.value: number.name for number in signal.Signals}
        return names.get(saved.signal, f"signal {saved.signal}")
    if saved.folder == "crashes":
        return "crash"
    return "" if saved.exit_status is None else f"exit {saved.exit_status}"


def message(saved: Saved) -> str:
    return printable(" ".join(saved.message.split())[:_MAX_MESSAGE_CHARACTERS])


def gist(saved: Saved) -> str:
    """Equal for two finds that a person would call the same news: numbers in a message do not count."""
    return f"{ending(saved)} {_NUMBER.sub('#', message(saved))}"
