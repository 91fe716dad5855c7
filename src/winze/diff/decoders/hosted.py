"""A native decoder, run confined as a harness, so that its crash or hang is just another answer."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from winze.diff.answers import CODE_BYTES, SIZE_AT, Said
from winze.diff.decoders.catalog import Source
from winze.errors import TargetError
from winze.run.confine import Limits, Scratch
from winze.run.program import find_program
from winze.run.protocol import ENDLESS_FUEL, EXITED, FLAG_NEW, SIGNALLED, read_header
from winze.run.runner import SEARCH, Runner
from winze.run.server import Role
from winze.run.target import Target

HOST = Path(__file__).with_name("winze-decoder")
_CONSTANTS, _STRUCTS = read_header(Path(__file__).with_name("slate.h"))
MAX_CODES = _CONSTANTS["MAX_CODES"]
_ANSWERING = Role(5, None, fresh=False)
_SIGKILL = 9
# Mapping more code than this, as all of LLVM, takes longer than most searches.
_MAX_PROBED_BYTES = 16 << 20
_FUEL_PER_CODE = 100_000


class HostedDecoder:
    def __init__(self, source: Source, timeout_ms: int, limits: Limits, cleanup: ExitStack) -> None:
        self._cleanup, self._library = cleanup, source.loadable()
        path = cleanup.enter_context(Scratch()).path / "slate"
        self._slate = np.asarray(np.memmap(path, _STRUCTS["slate"], "w+", shape=()))
        self._target = Target(
            find_program(str(HOST)),
            (HOST.name, source.kind, str(self._library), str(path)),
            timeout_ms=timeout_ms,
            limits=replace(limits, allow_write=(*limits.allow_write, path)),
        )
        self._scout: Runner | None = None
        try:
            self._runner = cleanup.enter_context(Runner(self._target))
        except TargetError as error:
            problem = self._slate["problem"].item().decode(errors="replace") or str(error).splitlines()[0]
            raise TargetError(
                f"Cannot start the decoder {source.path}: {problem.replace(str(HOST), 'it').rstrip('.')}.\n"
                + source.advice
            ) from None
        self.name = source.name or self._slate["name"].item().decode(errors="replace") or source.path.stem

    def decode(self, codes: np.ndarray, seconds: float) -> Said:
        """Answer the codes, or only the first of them if crashes or hangs take longer than `seconds`."""
        slate, runner, count = self._slate, self._runner, len(codes)
        slate["codes"][:count] = codes
        slate["count"], slate["next"], slate["state"], slate["bounds"][0] = count, 0, _CONSTANTS["IDLE"], 0
        done, suspect, deadline = 0, -1, time.monotonic() + seconds
        while done < count:
            runs = -((done - count) // _CONSTANTS["CODES_PER_RUN"])
            runner.memory.runs["size"][:runs] = runner.memory.runs["offset"][:runs] = 0
            (stretch,) = deque(runner.run(_ANSWERING, runs, 0, ENDLESS_FUEL), maxlen=1)
            last, done = runner.memory.runs[stretch.stop - 1], min(int(slate["next"]), count)
            if last["ending"] == SIGNALLED and last["status"] == _SIGKILL and slate["state"]:
                # The time may have gone on earlier codes, so this one gets a second try at the head of a run.
                slate["state"], suspect = _CONSTANTS["HUNG" if done == suspect else "IDLE"], done
            if done and time.monotonic() > deadline:
                break
        text = slate["text"]
        bounds = np.maximum.accumulate(np.minimum(slate["bounds"][: done + 1], len(text)))
        return Said(slate["statuses"][:done], slate["lengths"][:done], bounds, text[: bounds[-1]])

    def watch_coverage(self, announce: Callable[[str], None]) -> None:
        """Start a second copy with probes, whose answers are never used."""
        if self._slate["code_bytes"] <= _MAX_PROBED_BYTES:
            probed = replace(self._target, libraries=(str(self._library),))
            try:
                self._scout = self._cleanup.enter_context(Runner(probed, announce))
            except TargetError:
                announce(f"{self.name} does not run with probes, so its coverage will not steer the search")

    def reach_new_code(self, codes: np.ndarray) -> np.ndarray:
        """Which of the codes take an edge of the decoder that none has taken before."""
        novel = np.zeros(len(codes), bool)
        if self._scout and len(codes):
            memory = self._scout.memory
            memory.inputs[: codes.size] = codes.ravel()
            runs = memory.runs[: len(codes)]
            runs["offset"], runs["size"] = np.arange(len(codes)) * CODE_BYTES, codes[:, SIZE_AT]
            for first, stop in self._scout.run(SEARCH, len(codes), FLAG_NEW, _FUEL_PER_CODE):
                novel[first:stop] = (runs["novel"][first:stop] != 0) & (runs["ending"][first:stop] == EXITED)
        return novel
