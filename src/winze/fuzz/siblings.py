"""Siblings: the words that a program knows in the same place as another, such as the names of its functions.

Programs look names up by hash or in sorted tables, where no compare shows the other entries. So each word
of the program's own texts is put in the place of a known one, to see if it takes the same way.
"""

import re
from collections.abc import Iterator

import numpy as np

from winze.fuzz.batches import Batches, Origin
from winze.fuzz.coverage import ANY_COUNT
from winze.fuzz.lexicon import Lexicon
from winze.fuzz.trim import count_taken
from winze.run.protocol import FIRST_COUNTER
from winze.run.runner import SEARCH

WORD = re.compile(rb"[A-Za-z_]\w*")
_NONSENSE = (b"qzj", b"JQZXV", b"a_qzjxvk")
_WORDS_PER_INPUT = 3
_MAX_INPUT_BYTES = 512
_SWEEP_WORK = 100_000_000
_MAX_SIBLINGS = 256  # a place that takes more takes anything


class SiblingFinder:
    def __init__(self, batches: Batches, lexicon: Lexicon) -> None:
        self._batches, self._runner, self._lexicon = batches, batches.runner, lexicon
        self._required = np.zeros(self._runner.modules.counters, np.uint32)
        self._swept = np.zeros(self._runner.modules.counters, bool)

    def find(self, data: bytes, changed_at: int, origin: Origin) -> Iterator[list[bytes]]:
        """The family of each known word at an input's change."""
        if len(data) > _MAX_INPUT_BYTES:
            return
        near = (word[0] for word in WORD.finditer(data) if word.end() >= changed_at)
        for word in list(dict.fromkeys(near))[:_WORDS_PER_INPUT]:
            if word in self._lexicon and (siblings := self._sweep(data, word, origin)):
                yield siblings

    def _sweep(self, data: bytes, word: bytes, origin: Origin) -> list[bytes]:
        known = self._runner.run_one(SEARCH, data, origin.fuel)
        marks = known.counters[known.counters >= FIRST_COUNTER]
        for nonsense in _NONSENSE:
            if self._swept[marks].all():
                return []
            marks = np.setdiff1d(
                marks, self._runner.run_one(SEARCH, rename(data, word, nonsense), origin.fuel).counters
            )
        # What is left are the edges of knowing this word. Most of them must be new, or it is an old table.
        if 2 * np.count_nonzero(self._swept[marks]) >= len(marks):
            return []
        self._swept[marks] = True
        names = self._lexicon.names_around(word, _SWEEP_WORK // (known.work + self._runner.run_work))
        self._required[marks] = ANY_COUNT
        taken = count_taken(
            self._batches, [rename(data, word, name) for name in names], self._required, origin
        )
        self._required[marks] = 0
        siblings = [names[index] for index in np.flatnonzero(3 * taken >= len(marks)).tolist()]
        return siblings if len(siblings) <= _MAX_SIBLINGS else []


def rename(data: bytes, word: bytes, name: bytes) -> bytes:
    return name.join(re.split(rb"\b%s\b" % word, data))
