"""Make a slow input quick. Most ask for a large amount of something, and reach the same code with less."""

import numpy as np

from winze.fuzz.batches import Batches, Candidate
from winze.run.protocol import CUT
from winze.run.runner import SEARCH

_HEAD = 256
_TRIALS = 192
_MAX_BATCH_FUEL = 4_000_000


def lighten(batches: Batches, slow: Candidate, random: np.random.Generator) -> None:
    """Any quick variant that reaches something new is left among the candidates."""
    affordable = _MAX_BATCH_FUEL // slow.origin.fuel
    head, rest = np.frombuffer(slow.data[:_HEAD], np.uint8), slow.data[_HEAD:]

    def still_slow(heads: np.ndarray) -> np.ndarray:
        trials, endings = [row.tobytes() + rest for row in heads], np.zeros(len(heads), np.uint32)
        for done, (first, stop) in batches.run_inputs(SEARCH, trials, slow.origin):
            endings[done + first : done + stop] = batches.runner.memory.runs["ending"][first:stop]
        return np.asarray(endings == CUT)

    places = np.flatnonzero(head > 1)[:affordable]
    singles = np.tile(head, (len(places), 1))
    singles[np.arange(len(places)), places] = 1
    free = places[still_slow(singles)]
    mixed = np.tile(head, (min(_TRIALS, affordable, 3 ** len(free) - 1), 1))
    choices = random.integers(3, size=(len(mixed), len(free)))
    mixed[:, free] = np.where(choices == 2, head[free], choices)
    still_slow(mixed)
