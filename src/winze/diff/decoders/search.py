"""One worker's search: give every decoder the same candidates, judge, and shrink what is new."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from winze.diff.answers import CODE_BYTES, SIZE_AT, combine, pack_codes, to_table
from winze.diff.cohorts import Member, Panel, distinct_names, stock_path
from winze.diff.decoders.catalog import Source
from winze.diff.decoders.hosted import MAX_CODES, HostedDecoder
from winze.diff.decoders.iced import IcedDecoder
from winze.diff.decoders.steering import Steering
from winze.diff.recorder import Recorder, Shelf
from winze.diff.team import Shift
from winze.diff.verdicts import CRASHED
from winze.diff.x86.candidates import GENERATORS, generate, simpler_forms
from winze.diff.x86.judging import judge
from winze.fuzz.kernels import random_state
from winze.run.confine import Limits

# A run with probes costs about twice a plain one, so only one candidate in so many gets it.
_CODES_PER_PROBED = 256
# A decoder that crashes or hangs a lot gets its batch cut short after this long.
_SECONDS_FOR_A_BATCH = 1.0
_MIN_BATCH = 64
_NONE = np.zeros((0, CODE_BYTES), np.uint8)

Decoder = HostedDecoder | IcedDecoder


@dataclass(frozen=True)
class Lineup:
    sources: Sequence[Source]
    timeout_ms: int
    limits: Limits

    def start(self, cleanup: ExitStack) -> list[Decoder]:
        return [
            IcedDecoder()
            if source.kind == "iced"
            else HostedDecoder(source, self.timeout_ms, self.limits, cleanup)
            for source in self.sources
        ]

    def panel(self) -> Panel:
        """A worker tells its name only once it runs."""
        with ExitStack() as cleanup:
            names = [
                source.name or HostedDecoder(source, self.timeout_ms, self.limits, cleanup).name
                for source in self.sources
            ]
        members = (
            Member(name, source.as_given or stock_path(name), source.version)
            for name, source in zip(distinct_names(names), self.sources, strict=True)
        )
        return Panel(tuple(members))


@dataclass(frozen=True)
class DecoderJob:
    lineup: Lineup
    shelf: Shelf
    candidates: str | np.ndarray  # a generator's name, "steered", or the codes themselves
    random_seed: int

    def start(self, worker: int, cleanup: ExitStack, say: Callable[[str], None]) -> "DecoderSearch":
        return DecoderSearch(self, worker, self.lineup.start(cleanup), say)


class DecoderSearch:
    def __init__(
        self, job: DecoderJob, worker: int, decoders: list[Decoder], say: Callable[[str], None]
    ) -> None:
        self.recorder = Recorder(job.shelf, worker)
        self._panel, self._decoders = job.shelf.panel, decoders
        self._state = random_state(job.random_seed << 32 | job.shelf.session << 16 | worker)
        self._waiting, self._unshrunk = _NONE, _NONE  # codes that are to run before any new ones
        self._batch = MAX_CODES // 16
        self._generate: Callable[[int], np.ndarray] | None = None
        self._steering: Steering | None = None
        if not isinstance(job.candidates, str):
            self._waiting = job.candidates
        elif job.candidates in GENERATORS:
            self._generate = partial(generate, GENERATORS[job.candidates], self._state)
        else:
            self._steering = Steering(self._state)
            self._generate = self._steering.candidates
            stored = (text for tally in job.shelf.folder.tallies() for text in tally.table["input"])
            self._waiting = pack_codes(list(map(bytes.fromhex, dict.fromkeys(stored))))
            for decoder in decoders:
                decoder.watch_coverage(say)
        say("Loading the search, which is compiled on first use")
        self._try(_NONE, self._generate(0) if self._generate else _NONE)
        to_table(self._panel, combine(_NONE, [each.decode(_NONE, 0) for each in decoders]), np.arange(0))

    def step(self, shift: Shift) -> bool:
        size = min(self._batch, shift.cohorts_left())
        simpler, self._unshrunk = np.split(self._unshrunk, [size // 2])
        listed, self._waiting = np.split(self._waiting, [size - len(simpler)])
        fresh = self._generate(size - len(simpler) - len(listed)) if self._generate else _NONE
        codes = np.concatenate([listed, fresh])
        answered, finds = self._try(simpler, codes)
        self._unshrunk = np.concatenate([simpler[answered:], self._unshrunk])
        if len(unanswered := listed[max(answered - len(simpler), 0) :]):
            self._waiting = np.concatenate([unanswered, self._waiting])
        self._batch = min(max(2 * answered, _MIN_BATCH), MAX_CODES)
        if self._steering and (theirs := shift.exchange([bytes(code[: code[SIZE_AT]]) for code in finds])):
            self._waiting = np.concatenate([self._waiting, pack_codes(theirs)])
        return bool(self._generate or len(self._waiting))

    def finish(self, shift: Shift) -> None:
        self._steering = None
        shift.linger(lambda: len(self._unshrunk) > 0, self._shrink)

    def _shrink(self) -> None:
        simpler, self._unshrunk = np.split(self._unshrunk, [self._batch])
        answered, _ = self._try(simpler, _NONE)
        self._unshrunk = np.concatenate([simpler[answered:], self._unshrunk])

    def _try(self, simpler: np.ndarray, candidates: np.ndarray) -> tuple[int, np.ndarray]:
        """Return how many of the two were answered, and the codes with a new symptom."""
        codes, everyones = np.concatenate([simpler, candidates]), []
        started = time.monotonic()
        for decoder in self._decoders:
            everyones.append(decoder.decode(codes, _SECONDS_FOR_A_BATCH))
            codes = codes[: len(everyones[-1].statuses)]
        self.recorder.answering += time.monotonic() - started
        answers = combine(codes, everyones)
        verdicts, _ = judge(answers)
        weights = np.ones(len(codes), np.int64)
        if not self._steering:  # the cohorts are then the chosen candidates alone
            weights[: len(simpler)] = 0
        news = self.recorder.add(verdicts, weights, partial(to_table, self._panel, answers))
        # Whoever listed the candidates wants to know them again.
        forms = simpler_forms(codes[news.is_best], verdicts[news.is_best], zeros=bool(self._generate))
        self._unshrunk = np.concatenate([self._unshrunk, forms])
        if self._steering:
            # Mutants of a crash would mostly crash again, and each takes a thousand times as long.
            is_sound = verdicts["kind"] != CRASHED
            promising = news.is_first.copy()
            probed = is_sound.nonzero()[0][::_CODES_PER_PROBED]
            for decoder in self._decoders:
                promising[probed] |= decoder.reach_new_code(codes[probed])
            promising &= is_sound & (verdicts["longest"] > 0)
            self._steering.add(codes[promising], verdicts["longest"][promising])
        return len(codes), codes[news.is_first & (verdicts["kind"] > CRASHED)]
