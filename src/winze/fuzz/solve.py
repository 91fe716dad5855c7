"""Solve an input's compares: nudge each byte, see which operands move, and work out what they want."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from winze.fuzz import leads
from winze.fuzz.batches import Batches, Origin
from winze.fuzz.budget import Activity
from winze.fuzz.checksums import Checksums
from winze.fuzz.closeness import Closeness
from winze.fuzz.copying import copy_wanted_values, operand_pairs
from winze.fuzz.coverage import Coverage
from winze.fuzz.edits import Edits
from winze.fuzz.experiments import Experiments, Log
from winze.fuzz.proposals import propose_from_influences
from winze.fuzz.teacher import Teacher
from winze.fuzz.ties import propose_from_ties
from winze.run.protocol import CUT, LIST_EDGES
from winze.run.runner import BATCH_WORK, COMPARE, SEARCH
from winze.run.target import MAX_INPUT_BYTES

_MAX_NUDGES = 384
_STAGE_WORK = 10_000_000  # what the nudges of one input may cost, and its edits again
_MIN_STAGE_RUNS = 96
_SEARCH_SPEEDUP = 4  # of a run without compares
_PADDINGS = (4, 16, 64, 256, 1024, 4096)
_RECORDS_BEFORE_PARTING = 8
_RECORDS_TO_COPY_FROM = 1024
_FRONTIER = 3  # a run that fails does so at one of the last compares that its input moves
_NEAR = np.arange(-8, 24)  # the bytes around a lead's edit that the next step may need


class Problem(NamedTuple):
    data: bytes
    parent: bytes | None  # what it has in common with this one has been solved already
    origin: Origin
    teaches: bool = False  # its change is worth learning
    bit: int = 0  # the one that nudges flip
    places: np.ndarray | None = None  # the only bytes worth nudging
    skipped_hits: int = 0  # the visits of each compare to pass over


class Lead(NamedTuple):
    data: bytes
    rating: int
    work: int
    places: np.ndarray


class _Study(NamedTuple):
    content: np.ndarray
    log: Log
    influences: np.ndarray
    affordable: int  # runs with compares
    origin: Origin

    @property
    def frontier(self) -> int:
        return int(np.unique(self.influences["record"])[-_FRONTIER:].min(initial=len(self.log.records)))


class Solver:
    def __init__(
        self,
        batches: Batches,
        coverage: Coverage,
        teacher: Teacher,
        closeness: Closeness,
        checksums: Checksums,
        random: np.random.Generator,
    ) -> None:
        self._batches, self._runner, self._memory = batches, batches.runner, batches.runner.memory
        self._coverage, self._teacher, self._random = coverage, teacher, random
        self._closeness, self._checksums = closeness, checksums
        self._experiments, self._edits = Experiments(batches), Edits()
        self._streaks = np.zeros(len(self._runner.modules.sites), np.int64)
        self._known_leads = np.zeros(leads.MEMORY_BYTES, np.uint8)

    def solve(self, problem: Problem) -> list[Lead]:
        """Inputs that reach something new are left among the batches' candidates."""
        data, origin, experiments = problem.data, problem.origin, self._experiments
        self._memory.batch["skipped_hits"] = problem.skipped_hits
        inherited = None if problem.parent is None else experiments.log(problem.parent, origin).records
        before = self._runner.work + BATCH_WORK
        log = experiments.log(data, origin)
        self._closeness.note(0, 1, origin)
        affordable = _STAGE_WORK // (self._runner.work - before)
        allowance = max(_MIN_STAGE_RUNS, affordable)

        content = np.frombuffer(data, np.uint8).copy()
        change = _first_difference(content, np.frombuffer(problem.parent or b"", np.uint8))
        places = problem.places
        if places is None:
            places = self._places(len(data), change, min(allowance, _MAX_NUDGES))
        influences = experiments.nudge(content, places, problem.bit, log, origin)
        if self._checksums.detect(data, log.records, log.texts, influences):
            return self.solve(problem._replace(parent=None, places=None))
        self._teacher.tokens.learn_words(log.records, log.texts, influences)
        if problem.teaches and affordable >= _MIN_STAGE_RUNS // 2:
            self._teacher.learn(data, change, log.records, influences, origin)

        is_open = self._coverage.open_ways[log.records["site"]] > 0
        is_own = np.ones_like(is_open) if inherited is None else _differing(log.records, inherited)
        found = self._edit(_Study(content, log, influences, affordable, origin), is_open, is_own)
        self._memory.batch["skipped_hits"] = 0

        guesses = [(data + bytes(padding))[:MAX_INPUT_BYTES] for padding in _PADDINGS]
        if problem.places is None and len(places) < len(data):
            pairs = operand_pairs(log.records[is_open][::-1][:_RECORDS_TO_COPY_FROM], log.texts, log.sites)
            guesses += itertools.islice(copy_wanted_values(data, pairs), allowance)
        list(self._batches.run_inputs(SEARCH, guesses, origin))
        return found

    def _places(self, size: int, change: int, limit: int) -> np.ndarray:
        """The bytes to nudge: all, or else the first, the last, those from the change on, and a sample."""
        if size <= limit:
            return np.arange(size)
        eighth = np.arange(limit // 8)
        sample = self._random.integers(size, size=2 * len(eighth))
        near_change = np.arange(3 * len(eighth)) + change - 8
        places = np.concatenate([np.arange(2 * len(eighth)), size - 1 - eighth, near_change, sample])
        return np.unique(places.clip(0, size - 1))

    def _edit(self, study: _Study, is_open: np.ndarray, is_own: np.ndarray) -> list[Lead]:
        content, log, influences, affordable, origin = study
        edits = self._edits
        # Compares with a way that nothing has taken come first, and the last of a run before its first.
        own = influences[is_own[influences["record"]]]
        own = own[np.lexsort((-own["record"], ~is_open[own["record"]]))]
        edits.clear()
        propose_from_ties(edits.parts, content, own, log.records, log.sites)
        propose_from_influences(edits.parts, content, own, log.records, log.texts, log.sites)

        aims = edits.rows["aim"][: len(edits)]
        is_pressing = is_open[aims] | (aims >= study.frontier)
        pressing = np.flatnonzero(is_pressing)[: 2 * max(_MIN_STAGE_RUNS, affordable)]
        others = np.flatnonzero(~is_pressing)
        if len(others) > (spare := max(_SEARCH_SPEEDUP * affordable, _MIN_STAGE_RUNS // 4)):
            others = self._random.choice(others, spare, replace=False)
        if origin.activity in (Activity.SOLVE_AGAIN, Activity.CLIMB):  # these look beyond edges
            return list(self._find_leads(study, np.append(pressing, others)))
        asks = self._coverage.phrase_asks()
        list(
            self._experiments.run_edits(
                SEARCH, content, edits.rows[others], edits.texts[others], origin, asks
            )
        )
        return list(self._find_leads(study, pressing))

    def _find_leads(self, study: _Study, chosen: np.ndarray) -> Iterator[Lead]:
        content, log, influences, _, origin = study
        memory, frontier, asks = self._memory, study.frontier, LIST_EDGES | self._coverage.phrase_asks()
        # The plainest edit that has an effect should be the one that becomes a lead.
        rows = self._edits.rows[chosen]
        order = np.argsort(rows["length"] + rows["padding"], kind="stable")
        rows, texts = rows[order], self._edits.texts[chosen[order]]
        tables = (memory.compares, memory.texts, self._coverage.open_ways, self._streaks, self._known_leads)
        for edits, stretch in self._experiments.run_edits(COMPARE, content, rows, texts, origin, asks):
            runs, ratings = memory.runs[stretch], np.zeros((len(rows[edits]), 2), np.int64)
            self._closeness.note(stretch.start, stretch.stop, origin)
            leads.rate_leads(*log, rows[edits], frontier, runs, *tables, ratings)
            # One that is new will be solved as an entry, in its turn.
            is_lead = ratings[:, 0] > np.where(runs["novel"], leads.STRONG, leads.NO_LEAD)
            for index in np.flatnonzero(is_lead & (runs["ending"] < CUT)).tolist():
                data = memory.input(stretch.start + index, MAX_INPUT_BYTES)
                rating, turned = ratings[index].tolist()
                causes = influences["at"][influences["record"] == turned]
                places = np.union1d(causes, rows[edits.start + index]["at"] + _NEAR).astype(np.int32)
                yield Lead(
                    data, rating, int(runs["work"][index]), places[(places >= 0) & (places < len(data))]
                )


def _first_difference(ours: np.ndarray, theirs: np.ndarray) -> int:
    shared = min(len(ours), len(theirs))
    return int(np.append(ours[:shared] != theirs[:shared], True).argmax())


def _differing(records: np.ndarray, inherited: np.ndarray) -> np.ndarray:
    """The compares that have other operands than in the parent, or follow the place where the two part."""
    parting = _first_difference(records["site"], inherited["site"])
    shared = max(parting - _RECORDS_BEFORE_PARTING, 0)
    differs = np.ones(len(records), bool)
    ours, theirs = records[:shared], inherited[:shared]
    differs[:shared] = (ours["left"] != theirs["left"]) | (ours["right"] != theirs["right"])
    return differs
