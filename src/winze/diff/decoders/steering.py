"""Candidates for the steered search: mutants of the codes that showed something new, and some fresh ones."""

import numpy as np

from winze.diff.answers import CODE_BYTES, MAX_CODE, SIZE_AT
from winze.diff.x86.candidates import PLAUSIBLE, SLIDING, fill_randomly, generate, vary
from winze.diff.x86.encoding import LEGACY_PREFIXES
from winze.fuzz.havoc import havoc
from winze.fuzz.kernels import kernel, move
from winze.fuzz.pool import Column, Pool
from winze.run.protocol import STRUCTS

# Shares of a batch. The rest are plausible instructions.
_VARIED, _HAVOC, _SLIDING = 0.6, 0.2, 0.05
_MUTANTS_AT_ONCE = 32


class Steering:
    def __init__(self, state: np.ndarray) -> None:
        self._state, self._random = state, np.random.default_rng(int(state[0]))
        self._corpus, self._prefixes = Pool(), Pool()
        for prefix in (*LEGACY_PREFIXES, 0x41, 0x44, 0x48):
            self._prefixes.add(bytes([prefix]))
        self._codes = Column(np.uint8)  # the corpus again, in rows
        self._tries = Column(np.float64)
        self._runs, self._room = np.zeros(_MUTANTS_AT_ONCE, STRUCTS["run"]), np.zeros(1 << 15, np.uint8)
        vary(state, none := np.zeros((0, CODE_BYTES), np.uint8))  # compiles these before any clock runs
        _pack(state, self._runs, self._room, none)

    def add(self, codes: np.ndarray, sizes: np.ndarray) -> None:
        self._corpus.bounds.extend(len(self._corpus.content) + sizes.cumsum(dtype=np.int64))
        self._corpus.content.extend(codes[np.arange(CODE_BYTES) < sizes[:, None]])
        self._codes.extend(np.column_stack([codes[:, :SIZE_AT], sizes]).ravel())
        self._tries.extend(np.ones(len(codes)))

    def candidates(self, count: int) -> np.ndarray:
        parts = [generate(SLIDING, self._state, int(count * _SLIDING))]
        if len(self._corpus):
            parents = self._parents(int(count * _VARIED) // _MUTANTS_AT_ONCE)
            parts.append(self._codes.values.reshape(-1, CODE_BYTES)[parents].repeat(_MUTANTS_AT_ONCE, axis=0))
            vary(self._state, parts[-1])
            parts.append(self._havoc(self._parents(int(count * _HAVOC) // _MUTANTS_AT_ONCE)))
        return np.concatenate([*parts, generate(PLAUSIBLE, self._state, count - sum(map(len, parts)))])

    def _parents(self, count: int) -> np.ndarray:
        """Those that were tried least are likeliest, so a new find gets its turns at once."""
        ends = (self._tries.values**-2).cumsum()
        parents = ends.searchsorted(self._random.random(count) * ends[-1])
        np.add.at(self._tries.values, parents, 1)
        return np.asarray(parents)

    def _havoc(self, parents: np.ndarray) -> np.ndarray:
        codes = np.zeros((len(parents), _MUTANTS_AT_ONCE, CODE_BYTES), np.uint8)
        (content, bounds), words = self._corpus.parts, self._prefixes.parts
        for mutants, parent in zip(codes, parents.tolist(), strict=True):
            code = content[bounds[parent] : bounds[parent + 1]]
            havoc(self._state, code, parents, (content, bounds), words, words, words, self._runs, self._room)
            _pack(self._state, self._runs, self._room, mutants)
        return codes.reshape(-1, CODE_BYTES)


@kernel
def _pack(state: np.ndarray, runs: np.ndarray, room: np.ndarray, codes: np.ndarray) -> None:
    for row in range(len(codes)):
        size = min(runs[row]["size"], MAX_CODE)
        move(codes[row], 0, room, runs[row]["offset"], size)
        codes[row, SIZE_AT] = fill_randomly(state, codes[row], size, MAX_CODE)
