"""The texts in the target's own constants, as material for its inputs."""

import re
from collections.abc import Iterator

import numpy as np

from winze.fuzz.pool import Pool
from winze.fuzz.tokens import Vocabulary
from winze.run.modules import Modules

_MAX_TEXTS = 20_000
_MAX_WORD = 32
_NEIGHBOURS = 6
_WORD = re.compile(rb"[A-Za-z_][\w-]+")
_SHOUTED = re.compile(rb"\b[A-Z]{2,}\b")
_PLACEHOLDER = re.compile(rb"%[-#+.*!\d]*[lzh]*[a-zA-Z]")
_PROSE = re.compile(rb"[a-z]{2} [a-z]+ [a-z]+ [a-z]{2}|[a-z]{2}:? %|.\n\Z")


class Lexicon:
    """A module's texts join once the search has found something new in its code."""

    def __init__(self, modules: Modules, words: Vocabulary) -> None:
        self._words = words
        self._first_counters = np.array(modules.first_counters)
        self._unread = {
            number: plan.facts.strings for number, plan in enumerate(modules.plans) if plan.facts.strings
        }
        self.pool = Pool()
        self._numbers: dict[bytes, int] = {}
        self._untried = 0

    def read_modules_of(self, counters: np.ndarray) -> None:
        for module in (
            set((self._first_counters.searchsorted(counters, "right") - 1).tolist()) & self._unread.keys()
        ):
            for text in _material(self._unread.pop(module)):
                if text not in self._numbers and len(self.pool) < _MAX_TEXTS:
                    self._numbers[text] = len(self.pool)
                    self.pool.add(text)

    def take_untried(self, count: int) -> list[bytes]:
        first, self._untried = self._untried, min(self._untried + count, len(self.pool))
        return [self.pool[number] for number in range(first, self._untried)]

    def promote(self, find: bytes, parent: bytes) -> None:
        """A word that helped to reach new code is a keyword, and so most likely are those beside it."""
        for word in dict.fromkeys(_WORD.findall(find[:4096])):
            if word not in parent and (number := self._numbers.get(word)) is not None:
                for each in range(
                    max(number - _NEIGHBOURS, 0), min(number + _NEIGHBOURS + 1, len(self.pool))
                ):
                    if len(neighbour := self.pool[each]) <= _MAX_WORD and b" " not in neighbour:
                        self._words.add(neighbour)


def _material(strings: tuple[bytes, ...]) -> Iterator[bytes]:
    for text in strings:
        if not _PROSE.search(text):
            yield _PLACEHOLDER.sub(b"a", text)
        yield from _SHOUTED.findall(text)
