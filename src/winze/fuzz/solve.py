"""Solve an input's compares: nudge each byte, see which operands move, and work out what they want."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from winze.binary.template import Compare
from winze.fuzz import leads
from winze.fuzz.batches import Batches, Origin
from winze.fuzz.budget import Activity
from winze.fuzz.checksums import Checksums
from winze.fuzz.closeness import Closeness
from winze.fuzz.copying import copy_wanted_values
from winze.fuzz.coverage import Coverage
from winze.fuzz.edits import EDIT, Edits, apply_edits
from winze.fuzz.influence import INFLUENCE, find_influences, link_records
from winze.fuzz.proposals import propose_from_influences
from winze.fuzz.teacher import Teacher
from winze.fuzz.ties import propose_from_ties
from winze.run.protocol import CUT, LIST_EDGES, TEXT_BYTES
from winze.run.runner import BATCH_WORK, COMPARE, FORK_WORK, SEARCH
from winze.run.server import Role
from winze.run.target import MAX_INPUT_BYTES

_MAX_NUDGES = 384
_MAX_INFLUENCES = 1 << 15
_STAGE_WORK = 10_000_000  # what the nudges of one input may cost, and its edits again
_MIN_STAGE_RUNS = 96
_SEARCH_SPEEDUP = 4
_PADDINGS = (4, 16, 64, 256, 1024, 4096)
_MAX_PHRASES = 16384
_FILLER = ord("A")
_RECORDS_BEFORE_PARTING = 8
_FRONTIER = 3  # a run that fails does so at one of the last compares that its input moves
_NEAR = np.arange(-8, 24)  # the bytes around a lead's edit that the next step may need


class Problem(NamedTuple):
    data: bytes
    parent: bytes | None  # what it has in common with this one has been solved already
    origin: Origin
    teaches: bool = False  # it took a new edge, so its change is worth learning
    bit: int = 0  # the one that nudges flip
    places: np.ndarray | None = None  # the only bytes worth nudging
    skipped_hits: int = 0  # the visits of each compare to pass over


class Lead(NamedTuple):
    data: bytes
    rating: int
    work: int
    places: np.ndarray


class _Log(NamedTuple):
    """An input's compares, as the kernels that match other runs to them take it."""

    records: np.ndarray
    texts: np.ndarray
    next_of_site: np.ndarray
    cursors: np.ndarray
    sites: np.ndarray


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
        self._sites = self._runner.modules.sites
        self._coverage, self._open_ways = coverage, coverage.open_ways
        self._teacher, self._random = teacher, random
        self._cursors, self._streaks = (
            np.full(len(self._sites), -1, np.int32),
            np.zeros(len(self._sites), np.int64),
        )
        self._influences = np.zeros(_MAX_INFLUENCES, INFLUENCE)
        self._closeness, self._checksums = closeness, checksums
        self._edits = Edits()
        self._known_leads = np.zeros(leads.MEMORY_BYTES, np.uint8)

    def solve(self, problem: Problem) -> list[Lead]:
        """Inputs that reach something new are left among the batches' candidates."""
        data, origin = problem.data, problem.origin
        self._memory.batch["skipped_hits"] = problem.skipped_hits
        inherited = self._log(problem.parent, origin) if problem.parent is not None else None
        before = self._runner.work
        log = self._log(data, origin)
        self._closeness.note(0, 1, origin)
        affordable = _STAGE_WORK // (self._runner.work - before - BATCH_WORK)
        allowance = max(_MIN_STAGE_RUNS, affordable)
        tight_fuel = (
            min(2 * int(self._memory.runs[0]["fuel_used"]) + 64, origin.fuel)
            if self._runner.cut_work < FORK_WORK
            else origin.fuel
        )
        link_records(log.records, log.cursors, log.next_of_site)

        content = np.frombuffer(data, np.uint8).copy()
        change = _first_difference(content, np.frombuffer(problem.parent or b"", np.uint8))
        places = problem.places
        if places is None:
            places = self._places(len(data), change, min(allowance, _MAX_NUDGES))
        influences = self._nudge(content, places, problem.bit, log, origin._replace(fuel=tight_fuel))
        if self._checksums.detect(data, log.records, log.texts, influences):
            log.cursors[log.records["site"]] = -1
            return self.solve(problem._replace(parent=None, places=None))
        self._teacher.tokens.learn_words(log.records, log.texts, influences)
        if problem.teaches and affordable >= _MIN_STAGE_RUNS // 2:
            self._teacher.learn(data, change, log.records, influences, origin)

        # Compares with a way that nothing has taken come first, and the last of a run before its first.
        is_open = self._open_ways[log.records["site"]] > 0
        is_own = _differing(log.records, inherited.records) if inherited else np.ones_like(is_open)
        own = influences[is_own[influences["record"]]]
        own = own[np.lexsort((-own["record"], ~is_open[own["record"]]))]
        self._edits.clear()
        propose_from_ties(self._edits.parts, content, own, log.records, self._sites)
        propose_from_influences(self._edits.parts, content, own, log.records, log.texts, self._sites)
        frontier = int(np.unique(influences["record"])[-_FRONTIER:].min(initial=len(log.records)))
        aims = self._edits.rows["aim"][: len(self._edits)]
        pressing = np.flatnonzero(is_open[aims] | (aims >= frontier))[: 2 * allowance]
        others = np.flatnonzero(~is_open[aims] & (aims < frontier))
        if len(others) > (spare := max(_SEARCH_SPEEDUP * affordable, _MIN_STAGE_RUNS // 4)):
            others = self._random.choice(others, spare, replace=False)
        if origin.activity in (Activity.SOLVE_AGAIN, Activity.CLIMB):  # these look beyond edges
            pressing = np.append(pressing, others)
        else:
            rows, texts = self._edits.rows[others], self._edits.texts[others]
            list(
                self._run_edits(
                    SEARCH, content, rows, texts, origin, self._coverage.phrase_asks(_MAX_PHRASES)
                )
            )
        found = list(self._try_edits(content, pressing, frontier, log, influences, origin))
        log.cursors[log.records["site"]] = -1
        self._memory.batch["skipped_hits"] = 0

        guesses = [(data + bytes(padding))[:MAX_INPUT_BYTES] for padding in _PADDINGS]
        if problem.places is None and len(places) < len(data):
            copies = copy_wanted_values(data, log.records[is_open], log.texts, self._sites)
            guesses += (copy[:MAX_INPUT_BYTES] for copy in itertools.islice(copies, allowance))
        list(self._batches.run_inputs(SEARCH, guesses, origin))
        return found

    def _log(self, data: bytes, origin: Origin) -> _Log:
        memory = self._memory
        self._batches.run_all(COMPARE, memory.load([data]), origin)
        records = memory.compares[: memory.runs[0]["compares_end"]]
        records, texts = (
            records[records["site"] < len(self._sites)],
            memory.texts[: memory.batch["texts"] + 1].copy(),
        )
        records["text"] %= len(texts)
        is_text = self._sites["kind"][records["site"]] >= Compare.STRINGS
        for side in ("left", "right"):
            np.minimum(records[side], TEXT_BYTES, out=records[side], where=is_text)
        return _Log(records, texts, np.zeros(len(records), np.int32), self._cursors, self._sites)

    def _places(self, size: int, change: int, limit: int) -> np.ndarray:
        """The bytes to nudge: all, or else the first, the last, those from the change on, and a sample."""
        if size <= limit:
            return np.arange(size)
        eighth = np.arange(limit // 8)
        sample = self._random.integers(size, size=2 * len(eighth))
        near_change = np.arange(3 * len(eighth)) + change - 8
        return np.unique(
            np.concatenate([np.arange(2 * len(eighth)), size - 1 - eighth, near_change, sample]).clip(
                0, size - 1
            )
        )

    def _run_edits(
        self,
        role: Role,
        content: np.ndarray,
        rows: np.ndarray,
        texts: np.ndarray,
        origin: Origin,
        asks: int = 0,
    ) -> Iterator[tuple[slice, slice]]:
        """Yield each stretch as its edits and its runs."""
        done = 0
        while done < len(rows):
            count = apply_edits(content, rows[done:], texts[done:], self._memory.runs, self._memory.inputs)
            for first, stop in self._batches.run(role, count, origin, asks):
                yield slice(done + first, done + stop), slice(first, stop)
            done += count

    def _nudge(
        self, content: np.ndarray, places: np.ndarray, bit: int, log: _Log, origin: Origin
    ) -> np.ndarray:
        """Flip a bit at each place, and add a byte at the end."""
        memory, filled = self._memory, 0
        nudged = content[places] ^ np.uint8(1 << bit)
        nudged[nudged == 0] = (3 << bit) % 255  # zero so often means "stop" that the rest would not be seen
        steps = np.append(nudged - content[places].astype(int), 1)
        nudges = np.stack([np.append(places, len(content)), steps, np.append(content[places], -1)], axis=1)
        rows = np.zeros(len(nudges), EDIT)
        rows["at"], rows["replaced"], rows["length"] = nudges[:, 0], 1, 1
        texts = np.append(nudged, np.uint8(_FILLER)).reshape(-1, 1)
        for edits, runs in self._run_edits(COMPARE, content, rows, texts, origin):
            reports = (memory.runs[runs], memory.compares, memory.texts)
            filled += find_influences(*log, nudges[edits], *reports, self._influences[filled:])
        return self._influences[:filled]

    def _try_edits(
        self,
        content: np.ndarray,
        chosen: np.ndarray,
        frontier: int,
        log: _Log,
        influences: np.ndarray,
        origin: Origin,
    ) -> Iterator[Lead]:
        # The plainest edit that has an effect should be the one that becomes a lead.
        chosen = chosen[
            np.argsort(
                self._edits.rows["length"][chosen] + self._edits.rows["padding"][chosen], kind="stable"
            )
        ]
        memory, rows = self._memory, self._edits.rows[chosen]
        for edits, stretch in self._run_edits(
            COMPARE,
            content,
            rows,
            self._edits.texts[chosen],
            origin,
            LIST_EDGES | self._coverage.phrase_asks(_MAX_PHRASES),
        ):
            runs, ratings = memory.runs[stretch], np.zeros((len(rows[edits]), 2), np.int64)
            self._closeness.note(stretch.start, stretch.stop, origin)
            tables = (self._open_ways, self._streaks, self._known_leads)
            leads.rate_leads(
                *log, rows[edits], frontier, runs, memory.compares, memory.texts, *tables, ratings
            )
            # One that is new will be solved as an entry, in its turn.
            is_lead = (ratings[:, 0] > np.where(runs["novel"], leads.STRONG, leads.NO_LEAD)) & (
                runs["ending"] < CUT
            )
            for index in np.flatnonzero(is_lead).tolist():
                data = memory.input(stretch.start + index, MAX_INPUT_BYTES)
                rating, turned = ratings[index].tolist()
                causes = influences["at"][influences["record"] == turned]
                places = np.union1d(causes, rows[edits.start + index]["at"] + _NEAR).astype(np.int32)
                places = places[(places >= 0) & (places < len(data))]
                yield Lead(data, rating, int(runs["work"][index]), places)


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
