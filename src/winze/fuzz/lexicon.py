"""The texts in the target's own constants, as material for its inputs."""

import bisect
import re
from collections.abc import Iterator

import numpy as np

from winze.fuzz.pool import Pool
from winze.run.modules import Modules

_MAX_TEXTS = 20_000
_SEARCHED_BYTES = 4096
_NAME = re.compile(rb"[A-Za-z_][\w-]{0,31}")
_SHOUTED = re.compile(rb"\b[A-Z]{2,}\b")
_PLACEHOLDER = re.compile(rb"%[-#+.*!\d]*[lzh]*[a-zA-Z]")
_PROSE = re.compile(rb"[a-z]{2} [a-z]+ [a-z]+ [a-z]{2}|[a-z]{2}:? %|.\n\Z")


class Lexicon:
    """A module's texts join once the search has found something new in its code."""

    def __init__(self, modules: Modules) -> None:
        self._first_counters = np.array(modules.first_counters)
        self._unread = {
            number: plan.facts.strings for number, plan in enumerate(modules.plans) if plan.facts.strings
        }
        self.pool = Pool()
        self._numbers: dict[bytes, int] = {}
        self._names: list[int] = []
        self._untried = 0

    def read_modules_of(self, counters: np.ndarray) -> None:
        for module in (
            set((self._first_counters.searchsorted(counters, "right") - 1).tolist()) & self._unread.keys()
        ):
            for text in _material(self._unread.pop(module)):
                if text not in self._numbers and len(self.pool) < _MAX_TEXTS:
                    self._names += [len(self.pool)] * bool(_NAME.fullmatch(text))
                    self._numbers[text] = len(self.pool)
                    self.pool.add(text)

    def take_untried(self, count: int) -> list[bytes]:
        first, self._untried = self._untried, min(self._untried + count, len(self.pool))
        return [self.pool[number] for number in range(first, self._untried)]

    def __contains__(self, text: bytes) -> bool:
        return text in self._numbers

    def names_around(self, word: bytes, count: int) -> list[bytes]:
        """The single words that lie nearest to one in the program."""
        middle = bisect.bisect(self._names, self._numbers[word])
        first = max(min(middle - count // 2, len(self._names) - count), 0)
        return [self.pool[number] for number in self._names[first : first + count]]

    def keywords_in(self, find: bytes, parent: bytes) -> list[bytes]:
        """The program's words that an input gained on its way to new code."""
        words = dict.fromkeys(_NAME.findall(find[:_SEARCHED_BYTES]))
        return [word for word in words if len(word) > 2 and word in self._numbers and word not in parent]


def _material(strings: tuple[bytes, ...]) -> Iterator[bytes]:
    for text in strings:
        if not _PROSE.search(text):
            yield _PLACEHOLDER.sub(b"a", text)
        yield from _SHOUTED.findall(text)
