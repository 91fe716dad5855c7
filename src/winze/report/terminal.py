"""Writing for a reader who may have left, and keeping a target's words from steering the terminal."""

import contextlib
import os
import select


def printable(text: str) -> str:
    """Spell out control characters, line breaks and bytes that are not UTF-8."""
    return text if text.isprintable() else "".join(map(_spell, text))


def _spell(character: str) -> str:
    if character.isprintable():
        return character
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) & 0xFF:02x}"
    return character.encode("unicode_escape").decode()


class Stream:
    """Unbuffered, and silent about a failed write: a campaign must end properly even with no reader."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._hangups = select.poll()
        self._hangups.register(fd, 0)

    def say(self, text: str) -> None:
        self.write("".join(printable(line) + "\n" for line in text.split("\n")))

    def write(self, text: str) -> None:
        """A file name comes out as its own bytes."""
        try:
            rest = os.fsencode(text)
        except UnicodeEncodeError:
            rest = text.encode("ascii", "backslashreplace")
        with contextlib.suppress(OSError):
            while rest:
                rest = rest[os.write(self._fd, rest) :]

    def flush(self) -> None:
        """Rich calls this, as it would on a file."""

    def isatty(self) -> bool:
        return os.isatty(self._fd)

    def is_gone(self) -> bool:
        return bool(self._hangups.poll(0))


RESULTS = Stream(1)
PROGRESS = Stream(2)
