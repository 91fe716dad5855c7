"""Learn from an input what mutation can use again: keywords, their siblings, and pieces."""

from collections import Counter

import numpy as np

from winze.fuzz.batches import Batches, Origin
from winze.fuzz.budget import Activity
from winze.fuzz.lexicon import Lexicon
from winze.fuzz.pieces import PieceFinder
from winze.fuzz.siblings import WORD, SiblingFinder, rename
from winze.fuzz.tokens import Tokens

_PAIRS_PER_WORD = 2


class Teacher:
    def __init__(self, batches: Batches, tokens: Tokens, lexicon: Lexicon) -> None:
        self.tokens = tokens
        self._pieces, self._siblings = PieceFinder(batches), SiblingFinder(batches, lexicon)
        self._families: dict[bytes, list[bytes]] = {}
        self._pairs: dict[bytes, list[bytes]] = {}  # the first pieces that hold a word twice

    def learn(
        self, data: bytes, changed_at: int, base: np.ndarray, influences: np.ndarray, origin: Origin
    ) -> None:
        keywords = self.tokens.learn_keywords(data, changed_at, base, influences)
        for piece in self._pieces.find(data, keywords, changed_at, origin):
            self.tokens.pieces.add(piece)
            for word, count in Counter(WORD.findall(piece)).items():
                if count == 2 and len(self._pairs.setdefault(word, [])) < _PAIRS_PER_WORD:
                    self._pairs[word].append(piece)
                    self._vary_pairs(word)
        if origin.activity == Activity.SOLVE_NEW_GROUND:
            self._pieces.drop_each(data, keywords, origin)
            for family in self._siblings.find(data, changed_at, origin):
                for word in family:
                    self.tokens.words.add(word)
                    self._families[word] = max(family, self._families.get(word, []), key=len)
                    self._vary_pairs(word)

    def _vary_pairs(self, word: bytes) -> None:
        """Mutation would hardly ever change both ends of a pair alike."""
        for piece in self._pairs.get(word, ()):
            for sibling in self._families.get(word, ()):
                self.tokens.pieces.add(rename(piece, word, sibling))
