"""Make an input as short as it can be while the program still does the same."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise

from winze.fuzz.triage.examiner import GLANCE_MS, Examiner
from winze.fuzz.triage.fault import HANG, Fault
from winze.run.protocol import CONSTANTS, CUT, EXITED, SIGNALLED, UNTIL_CRASH
from winze.run.runner import FRESH
from winze.run.survey import Stretch, features_of, survey

_FILLER = b"0"
_MAX_BATCH, _GROWTH = 1024, 4
_SPARE_FUEL, _FUEL_GROWTH = 200_000, 4
# Moves that are tried at every offset take time that grows with the square of the size.
_SMALL_INPUT = 1024
_WIDEST_RECORD, _SLIDES = 64, 1024

# A trial, with the offset that it changes.
Trials = Callable[[bytes, int], Iterator[tuple[int, bytes]]]


class Shrinker:
    """Batches sort out the trials that end another way. A fresh process decides on the few that are left."""

    def __init__(self, examiner: Examiner, data: bytes) -> None:
        self._examiner, self._runner = examiner, examiner.runner
        self.best = self._original = data
        self.fault: Fault | None = examiner.examine(data)[1]
        self._is_hang = self.fault is not None and self.fault.kind == HANG
        self._timeout_ms = GLANCE_MS if self._is_hang else None
        if self._is_hang:
            self._fuel = _SPARE_FUEL * _FUEL_GROWTH**2
        else:
            fresh = self._runner.run_one(FRESH, data)
            self._fuel = _SPARE_FUEL + _FUEL_GROWTH * fresh.fuel_used
            self._features = features_of(fresh.counters, fresh.counts)
        self._sign = self._signs([data])[0]
        # A leak shows only in a fresh process, and a slow way out of memory runs out of fuel first.
        self._screens = not self.fault or self._sign != EXITED

    def shrink(self) -> None:
        self._reduce()
        if self._is_hang and not self._is_same_fault(self._examiner.examine(self.best)[1]):
            self.best, self._timeout_ms = self._original, None  # it had become merely slow
            self._reduce()

    def _reduce(self) -> None:
        while True:
            before = self.best
            self._halving(_deletions)
            # Only whole records may go, so a piece has to slide until both its ends fit.
            self._halving(lambda width: _deletions(width, min(width, len(self.best) // _SLIDES | 1)))
            if len(self.best) <= _SMALL_INPUT:
                self._sweep(_shorter_fields)
                for width in range(min(len(self.best), _WIDEST_RECORD), 2, -1):
                    self._sweep(_deletions(width, step=1))
            if self.best == before:
                self._halving(_fillings)
            if self.best == before:
                return

    def _halving(self, moves: Callable[[int], Trials]) -> None:
        width = 1 << len(self.best).bit_length()
        while width := min(width // 2, 1 << len(self.best).bit_length() >> 1):
            self._sweep(moves(width))

    def _sweep(self, trials: Trials) -> None:
        """From the end to the start. Batches grow while trials fail, since one success spoils the rest."""
        size, waiting = 1, trials(self.best, len(self.best))
        batch: list[tuple[int, bytes]] = []
        while batch := [*batch, *islice(waiting, max(size - len(batch), 0))]:
            size = min(_GROWTH * size, _MAX_BATCH, CONSTANTS["INPUT_BYTES"] // (len(self.best) + 1) + 1)
            signs = self._signs([trial for _, trial in batch]) if self._screens else [self._sign]
            tried, batch = batch[: len(signs)], batch[len(signs) :]
            for (offset, trial), sign in zip(tried, signs, strict=True):
                if sign == self._sign and self._is_same(trial):
                    self.best, size, waiting, batch = trial, _GROWTH, trials(trial, offset), []
                    break

    def _signs(self, inputs: list[bytes]) -> Sequence[object]:
        """Of the first inputs, up to one that crashes: each crash costs a fork."""
        stretch = next(survey(self._runner, inputs, self._fuel, list_edges=not self.fault, asks=UNTIL_CRASH))
        return self._endings(stretch) if self.fault else _coverages(stretch)

    def _endings(self, stretch: Stretch) -> list[int]:
        stuck = (CUT, SIGNALLED) if self._is_hang else ()
        return [CUT if ending in stuck else ending * (ending >= CUT) for ending in stretch.endings.tolist()]

    def _is_same(self, data: bytes) -> bool:
        if self.fault:
            return self._is_same_fault(self._examiner.examine(data, self._timeout_ms)[1])
        fresh = self._runner.run_one(FRESH, data, self._fuel)
        return (
            fresh.exited and features_of(fresh.counters, fresh.counts).tobytes() == self._features.tobytes()
        )

    def _is_same_fault(self, other: Fault | None) -> bool:
        fault = self.fault
        return bool(fault and other and other.is_like(fault) and other.kind == fault.kind)


def _coverages(stretch: Stretch) -> list[bytes]:
    bounds = stretch.bounds.tolist()
    return [stretch.features[start:end].tobytes() for start, end in pairwise(bounds)]


def _deletions(width: int, step: int = 0) -> Trials:
    def trials(data: bytes, below: int) -> Iterator[tuple[int, bytes]]:
        for start in reversed(range(0, min(below, len(data)), step or width)):
            yield start, data[:start] + data[start + width :]

    return trials


def _fillings(width: int) -> Trials:
    """Bytes that do not matter become plain to see, and may then be deleted."""

    def trials(data: bytes, below: int) -> Iterator[tuple[int, bytes]]:
        for start in reversed(range(0, below, width)):
            if (piece := data[start : start + width]).strip(_FILLER):
                yield start, data[:start] + _FILLER * len(piece) + data[start + width :]

    return trials


def _shorter_fields(data: bytes, below: int) -> Iterator[tuple[int, bytes]]:
    """Take a byte for a length, and lower it by as much as is deleted after it."""
    for at in reversed(range(min(below + 1, len(data)))):
        length = data[at]
        if at + length < len(data):
            for less in sorted({length, length // 2, min(length, 1)} - {0}, reverse=True):
                for start in dict.fromkeys((at + 1, at + 1 + length - less, at + 2, at + 4)):
                    if start + less <= len(data):
                        yield (
                            at,
                            data[:at] + bytes([length - less]) + data[at + 1 : start] + data[start + less :],
                        )
