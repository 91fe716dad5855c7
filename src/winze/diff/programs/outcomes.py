"""How each program ends on an input: roughly in a batch, and exactly in a fresh process without probes."""

import hashlib
import signal
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from winze.diff.cohorts import CRASH, FAILURE, SUCCESS
from winze.run import messages
from winze.run.protocol import CUT, HASH_OUTPUT, PHRASES, SIGNALLED
from winze.run.runner import PLAIN, SEARCH, Runner, Stretch
from winze.run.server import Role
from winze.run.target import Target

ACCEPTS, REJECTS, CRASHES, UNFINISHED = range(4)
# `detail` is a hash: of why it rejects, or of what it wrote if that is compared.
SKETCH = np.dtype([("stance", "u8"), ("detail", "u8")])
_SHOWN_BYTES, _HEARD_BYTES = 200, 4096
_QUICK_WORK = 100_000
_MIN_FUEL, _FUEL_GROWTH = 1 << 17, 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Entrant(Runner):
    """A runner that shows each batch of its own search to a listener, so the others can run it too."""

    def __init__(self, target: Target, announce: Callable[[str], None], compares_output: bool) -> None:
        self.listener: Callable[[Entrant, np.ndarray, int], None] | None = None
        self.work_per_run = 1.0  # lately
        self._usual_fuel = 0
        self._compares_output = compares_output
        self._asks = HASH_OUTPUT * compares_output
        super().__init__(target, announce)

    def run(self, role: Role, count: int, asks: int, fuel: int) -> Iterator[Stretch]:
        # A search runs one input only to look at it again, and a forced checksum falsifies the answers.
        if role != SEARCH or count == 1 or self.forced or not self.listener:
            yield from super().run(role, count, asks, fuel)
            return
        for stretch in super().run(role, count, asks | self._asks | PHRASES, fuel):
            self.listener(self, self.memory.runs[stretch.first : stretch.stop], fuel)
            yield stretch

    @property
    def is_quick_and_true(self) -> bool:
        """Whether its batches can stand for fresh processes."""
        return self.work_per_run < _QUICK_WORK and self.mode != "fork" and not self.forced

    def calibrate(self, seed: bytes) -> None:
        outcome = self.run_one(SEARCH, seed)
        self._usual_fuel, self.work_per_run = outcome.fuel_used * outcome.exited, outcome.work + self.run_work

    def sketch_loaded(self, count: int, fuel: int) -> np.ndarray:
        """Run the batch that is in shared memory, unseen by the listener."""
        runs = self.memory.runs[:count]
        runs["ending"] = CUT  # those after a time-out are never run
        # Programs differ in what an input costs them, so this is generous.
        before, fuel = self.work, max(_MIN_FUEL, _FUEL_GROWTH * max(fuel, self._usual_fuel))
        for _ in super().run(SEARCH, count, self._asks | PHRASES, fuel):
            pass
        self.work_per_run += ((self.work - before) / count - self.work_per_run) * min(count / 64, 0.5)
        return self.sketch(runs)

    def sketch(self, runs: np.ndarray) -> np.ndarray:
        sketches, endings = np.zeros(len(runs), SKETCH), runs["ending"]
        status = runs["status"].astype(np.uint64) + runs["returned"]
        stances = np.where(endings == CUT, UNFINISHED, np.where(endings == SIGNALLED, CRASHES, status != 0))
        why = status * _MIXER + runs["phrases"] * (stances == REJECTS)
        sketches["stance"] = stances
        sketches["detail"] = np.where(stances == ACCEPTS, runs["output"], why * (stances != UNFINISHED))
        return sketches

    def answer(self, data: bytes) -> tuple[int, str]:
        """A status and a text, as a cohort holds them."""
        outcome = self.run_one(PLAIN, data)
        if outcome.overrun:
            return CRASH, "hang" if outcome.overrun == "time" else f"over the {outcome.overrun} cap"
        if not outcome.exited:
            return CRASH, _signal_name(outcome.status)
        output, errors = self.streams(PLAIN)
        returned = int(self.memory.runs["returned"][:1].view(np.int32)[0])
        if not outcome.status and not returned:
            return SUCCESS, _summary(output) if self._compares_output else ""
        # A parser's first complaint is the cause, and the rest follows from it.
        lines = (errors.strip() or output)[:_HEARD_BYTES].splitlines()
        said = messages.message(b"\n".join(reversed(lines)), 0, data)
        ending = f"exit {outcome.status}" if outcome.status else f"returned {returned}"
        return FAILURE, f"{ending}: {said}" if said else ending


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"


def _summary(output: bytes) -> str:
    """Equal for equal outputs only."""
    text = output[:_SHOWN_BYTES].decode(errors="replace")
    if text.encode() == output:
        return text
    return f"{text}... ({len(output):,} bytes, SHA-256 {hashlib.sha256(output).hexdigest()[:32]})"


def differences(sketches: Sequence[np.ndarray]) -> np.ndarray:
    """For each input, 0 if the programs agree, or a number for how they differ. `sketches` is by program."""
    stances, details = (np.array([each[field] for each in sketches]) for field in ("stance", "detail"))
    # Of outputs only equality counts, so each becomes the position of the first that equals it.
    camps = (details[:, None] == details).argmax(axis=0).astype(np.uint64)
    all_accept, any_crash = (stances == ACCEPTS).all(axis=0), (stances == CRASHES).any(axis=0)
    parts = np.where(stances == ACCEPTS, camps * all_accept, details) * _MIXER + stances
    numbers = np.zeros(stances.shape[1], np.uint64)
    for part in np.where(any_crash & (stances != CRASHES), 0, parts).astype(np.uint64):
        numbers = (numbers ^ numbers >> np.uint64(31)) * _MIXER + part + np.uint64(1)
    differ = any_crash | (stances != stances[0]).any(axis=0) | (all_accept & camps.any(axis=0))
    return np.where(differ & (stances != UNFINISHED).all(axis=0), numbers << np.uint64(1) | np.uint64(1), 0)
