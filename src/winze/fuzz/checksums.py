"""Checksums: compares between a value that the input holds and one computed from many of its bytes.

The search runs with such compares made to pass. Whatever it finds is then repaired, by copying the
computed side over the stored one, and confirmed in a process that checks them again.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from winze.binary.template import Compare
from winze.fuzz.batches import Batches, Origin
from winze.run.protocol import HITS_PER_SITE, MAX_FORCED
from winze.run.runner import COMPARE

_MIN_SUMMED_BYTES = 4
_MAX_REPAIRS, _MAX_PLACES = 64, 128
_SPARE_FAILURES, _FAILURES_PER_REPAIR = 32, 4


class _Form(NamedTuple):
    stored_side: int
    size: int
    backwards: bool  # big-endian


class _Check(NamedTuple):
    site: int
    stored: bytes
    computed: bytes


class Checksums:
    def __init__(self, batches: Batches) -> None:
        self._batches, self._runner, self._memory = batches, batches.runner, batches.runner.memory
        self._sites = self._runner.modules.sites
        self._forms: dict[int, _Form] = {}
        self._judged = np.zeros(len(self._sites), bool)
        self._credit: Counter[int] = Counter()

    def detect(self, data: bytes, records: np.ndarray, texts: np.ndarray, influences: np.ndarray) -> bool:
        """Find checksums that this input passes. True if the target now passes any more by force."""
        rows = influences[influences["at"] < len(data)]
        found = False
        for index in np.flatnonzero(np.bincount(rows["record"]) > _MIN_SUMMED_BYTES + 1).tolist():
            site = int(records[index]["site"])
            if self._judged[site] or self._sites[site]["ordered"] or len(self._forms) == MAX_FORCED:
                continue
            if form := self._recognise(data, records[index], texts, rows[rows["record"] == index]):
                self._judged[site] = True
                if self._runner.force([*self._forms, site]):
                    self._forms[site], found = form, True
        return found

    def _recognise(self, data: bytes, record: np.void, texts: np.ndarray, rows: np.ndarray) -> _Form | None:
        left, right = self._operands(record, texts)
        if left != right:
            return None
        if self._sites[record["site"]]["kind"] == Compare.MEMORY:
            moves = [rows["right"] == side for side in (0, 1)]
        else:
            unused = 64 - 8 * len(left)
            moves = [
                (rows[side].view(np.uint64) ^ record[side]) << np.uint64(unused) != 0
                for side in ("left", "right")
            ]
        places = [rows["at"][moved] for moved in moves]
        forms = [_stored_form(data, left, side, places[side]) for side in (0, 1)]
        for side in (0, 1):
            if forms[side] and not forms[1 - side] and len(places[1 - side]) >= _MIN_SUMMED_BYTES:
                return None if np.intersect1d(*places).size else forms[side]
        return None

    def _operands(self, record: np.void, texts: np.ndarray) -> tuple[bytes, bytes]:
        site, text, left, right = record.tolist()
        kind, width = self._sites[site][["kind", "width"]].tolist()
        if kind == Compare.MEMORY:
            sides = texts[text % len(texts)]
            return sides[0, :left].tobytes(), sides[1, :right].tobytes()
        if kind == Compare.INTEGERS:
            return left.to_bytes(8, "little")[:width], right.to_bytes(8, "little")[:width]
        return b"", b"\0"

    def repair(self, data: bytes, origin: Origin) -> bytes:
        """Set right each checksum that is wrong, in the order in which the target checks them."""
        if not self._forms:
            return data
        batch = self._memory.batch
        batch["forced_only"], batch["skipped_hits"] = 1, 0
        checks = next(self._checks([data], origin))
        for _ in range(_MAX_REPAIRS):
            wrong = next(
                (index for index, check in enumerate(checks) if check.stored != check.computed), None
            )
            if wrong is not None and (repaired := self._repair_one(data, wrong, checks[wrong], origin)):
                data, checks = repaired
            elif wrong is None and len(checks) >= HITS_PER_SITE:
                batch["skipped_hits"] += HITS_PER_SITE
                checks = next(self._checks([data], origin))
            else:
                break
        batch["forced_only"] = batch["skipped_hits"] = 0
        return data

    def _repair_one(
        self, data: bytes, index: int, check: _Check, origin: Origin
    ) -> tuple[bytes, list[_Check]] | None:
        size = len(check.stored)
        places = itertools.islice(_occurrences(data, check.stored), _MAX_PLACES)
        trials = [data[:at] + check.computed + data[at + size :] for at in places]
        # The batch must be heard out, or its stretches would go unaccounted for.
        for trial, checks in list(zip(trials, self._checks(trials, origin), strict=False)):
            if checks[index : index + 1] == [check._replace(stored=check.computed)]:
                self._credit[check.site] += _FAILURES_PER_REPAIR
                return trial, checks
        self._credit[check.site] -= 1
        if self._credit[check.site] < -_SPARE_FAILURES:
            del self._forms[check.site]
            self._runner.force(list(self._forms))
        return None

    def _checks(self, inputs: list[bytes], origin: Origin) -> Iterator[list[_Check]]:
        memory, found = self._memory, []
        for _, (first, stop) in self._batches.run_inputs(COMPARE, inputs, origin):
            for start, end in itertools.pairwise([0, *memory.runs["compares_end"][first:stop].tolist()]):
                records = memory.compares[start:end].copy()
                found.append([self._check(record) for record in records if record["site"] in self._forms])
        return iter(found)

    def _check(self, record: np.void) -> _Check:
        form = self._forms[int(record["site"])]
        sides = [
            side[: form.size][:: -1 if form.backwards else 1]
            for side in self._operands(record, self._memory.texts)
        ]
        return _Check(int(record["site"]), sides[form.stored_side], sides[1 - form.stored_side])


def _stored_form(data: bytes, value: bytes, side: int, places: np.ndarray) -> _Form | None:
    """How the input holds the value, if the bytes that move this side are a plain copy of it."""
    if not 0 < len(places) <= len(value) or any(value[len(places) :]):
        return None
    held = data[places.min() : places.max() + 1]
    for backwards in (False, True):
        if held[:: -1 if backwards else 1] == value[: len(places)]:
            return None if len(held) > 1 and held == held[::-1] else _Form(side, len(places), backwards)
    return None


def _occurrences(data: bytes, part: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(part, at + 1)) >= 0:
        yield at
