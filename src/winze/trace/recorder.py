"""Trace one run. Probes write to memory that winze owns, so the records outlive the program."""

import mmap
import os
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from winze.probes.plan import trace_plan
from winze.probes.visits import FIRST_VISIT, VISITS
from winze.run.in_place import run_in_place, shared_path
from winze.run.protocol import pack
from winze.trace.reading import ModuleRecords, Timeline, read_trace
from winze.trace.result import Trace
from winze.trace.watchlist import Watchlist

# Samples of the clock thin out as the run goes on, and so stay few.
_SAMPLE_PRECISION = 1 / 2000


def record(program: Path, command: Sequence[str], watchlist: Watchlist) -> Trace:
    with open(os.memfd_create("winze-trace"), "r+b", buffering=0) as file:
        recorder = _Recorder(file.fileno(), watchlist)
        ending = run_in_place(program, command, recorder)
        timeline = recorder.timeline()
    watchlist.warn_of_unmatched()
    return read_trace(list(command), ending, timeline, list(recorder.modules.values()))


class _Recorder:
    def __init__(self, results: int, watchlist: Watchlist) -> None:
        self._results, self._watchlist = results, watchlist
        self._clock = np.frombuffer(self._allot(mmap.PAGESIZE), np.int64)
        self._samples: list[tuple[float, int]] = []
        self._placements: dict[Path, bytes] = {}
        self.modules: dict[Path, ModuleRecords] = {}

    @property
    def awaits_libraries(self) -> bool:
        return self._watchlist.awaits_libraries

    def placements(self, paths: list[Path]) -> list[bytes]:
        """A library that is loaded again goes on with the same records."""
        new = [path for path in paths if path not in self._placements]
        self._placements |= dict.fromkeys(new, pack("placement"))
        for path, (functions, wanted) in self._watchlist.choose(new).items():
            if not wanted.any():
                continue
            image, visits = trace_plan(path, functions.map, wanted)
            at = os.fstat(self._results).st_size
            memory = self._allot(visits.record_bytes + 1)
            records = np.frombuffer(memory, VISITS, len(visits))
            records["count"] = -1
            firsts = np.frombuffer(memory, FIRST_VISIT, len(visits), records.nbytes)
            self.modules[path] = ModuleRecords(functions, wanted, visits, records, firsts)
            results = shared_path(self._results)
            self._placements[path] = pack(
                "placement", plan=os.fsencode(image), results=results, results_at=at
            )
        return [self._placements[path] for path in paths]

    def tick(self) -> None:
        now, samples = time.monotonic(), self._samples
        if not samples or now - samples[-1][0] >= (now - samples[0][0]) * _SAMPLE_PRECISION:
            samples.append((now, int(self._clock[0])))

    def timeline(self) -> Timeline:
        times, readings = zip(*self._samples, (time.monotonic(), np.iinfo(np.int64).max), strict=True)
        return Timeline(np.array(times), np.maximum.accumulate(readings))

    def _allot(self, size: int) -> mmap.mmap:
        at, size = os.fstat(self._results).st_size, size + -size % mmap.PAGESIZE
        os.ftruncate(self._results, at + size)
        return mmap.mmap(self._results, size, offset=at)
