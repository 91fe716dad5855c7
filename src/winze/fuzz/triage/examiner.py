"""Run an input on the program as it is, with no probes, and say what the fault is."""

import re
import signal
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from winze.fuzz.triage.fault import (
    HANG,
    OUT_OF_MEMORY,
    STACK_OVERFLOW,
    Fault,
    Frame,
    family,
    lasting_id,
    lasting_place,
)
from winze.fuzz.triage.frames import Namer
from winze.fuzz.triage.sanitizers import read_report
from winze.run import messages
from winze.run.protocol import CONSTANTS, ENDLESS_FUEL, SIGNALLED
from winze.run.runner import EXAMINE, EXAMINE_IN_TURN, Outcome, Runner
from winze.run.stacks import Stacks

GLANCE_MS = 40  # enough to see which loop a run is in, though not to call it a hang

_KEPT_FRAMES = 40
_TURNS_OF_A_CYCLE = 4
_BELOW_STACK, _ABOVE_STACK, _LARGEST_FRAME = 1 << 16, 1 << 10, 1 << 23
_REPEATS = 1000
_NUMBER = re.compile(r"0x[0-9a-fA-F]+|[0-9]+")


class Examiner:
    def __init__(self, runner: Runner, *, names_system: bool = True) -> None:
        self.runner = runner
        self._namer = Namer(names_system=names_system)
        self._ids: dict[tuple[str, Frame], str] = {}

    def examine(self, data: bytes, timeout_ms: int | None = None) -> tuple[Outcome, Fault | None]:
        runner = self.runner
        runner.limit_time(timeout_ms or runner.target.timeout_ms)
        outcome = runner.run_one(EXAMINE, data)
        runner.limit_time(runner.target.timeout_ms)
        stacks = Stacks(runner.memory)
        if outcome.overrun == "time":
            return outcome, self._in_loop(HANG, f"ran for more than {runner.target.timeout_ms} ms", stacks)
        if outcome.overrun == "memory":
            return outcome, self._in_loop(OUT_OF_MEMORY, outcome.message, stacks)
        if not outcome.crashed:
            return outcome, None
        return outcome, self._crash(outcome.status, outcome.message, runner.errors(EXAMINE), stacks)

    def examine_after(self, earlier: Sequence[bytes], data: bytes) -> Fault | None:
        """Try to bring back a crash that needs state: in one process, after each other input and itself."""
        runner, memory = self.runner, self.runner.memory
        inputs = [each for other in earlier for each in (other, data)] + [data] * _REPEATS
        for first, stop in runner.run(EXAMINE_IN_TURN, memory.load(inputs), 0, ENDLESS_FUEL):
            runs, stacks = memory.runs[first:stop], Stacks(memory)
            if (runs["ending"] == SIGNALLED).any() and stacks.signal:
                errors = runner.errors(EXAMINE_IN_TURN)
                return self._crash(stacks.signal, messages.message(errors, 0, data), errors, stacks)
        return None

    def _frames(self, stacks: Stacks, addresses: list[int]) -> list[Frame]:
        return [frame for address in addresses for frame in self._namer.frames(stacks.place(address))]

    def _crash(self, number: int, message: str, errors: bytes, stacks: Stacks) -> Fault:
        report = read_report(errors) if number == signal.SIGABRT else None
        own_stack = stacks.taken[0] if stacks.signal and stacks.taken else []
        if report:
            kind = report.kind
        elif stacks.signal == signal.SIGSEGV and _is_at_end_of_stack(stacks, len(own_stack)):
            kind = STACK_OVERFLOW
        elif not stacks.signal and number == signal.SIGABRT and self.runner.target.crash_status is not None:
            kind = f"exit {self.runner.target.crash_status}"
        else:
            kind = signal_name(stacks.signal or number)
        frames = self._frames(stacks, (report and report.addresses) or own_stack)
        own, group = _own(frames), family(kind)
        visits = Counter(own)
        if cycle := [frame for frame in own if kind == STACK_OVERFLOW and visits[frame] >= _TURNS_OF_A_CYCLE]:
            routines = sorted({frame.routine for frame in cycle})
            place = next(frame for frame in cycle if frame.routine == routines[0])
            marks, ids = routines, [lasting_id(group, routine) for routine in routines]
        elif own:
            place, marks = own[0], [own[0].spot]
            ids = [self._ids.get((group, place)) or lasting_id(group, *lasting_place(place))]
            self._ids[group, place] = ids[0]
        else:
            return without_stack(kind, message, by_sanitizer=report is not None)
        return _fault(kind, message, frames, place, marks, ids, by_sanitizer=report is not None)

    def _in_loop(self, kind: str, message: str, stacks: Stacks) -> Fault:
        """The loop is in the outermost frame that moves between samples."""
        samples = [frames for addresses in stacks.taken if (frames := self._frames(stacks, addresses))]
        if not samples:
            return without_stack(kind, message)
        inwards = [_own(frames)[::-1] for frames in samples]
        levels = list(zip(*inwards, strict=False))
        still = len(list(takewhile(lambda level: len({frame.spot for frame in level}) == 1, levels)))
        loop = levels[min(still, len(levels) - 1)]
        chosen = min(range(len(loop)), key=lambda index: (loop[index].line or 0, loop[index].address))
        place = loop[chosen]
        ids = [lasting_id(kind, place.routine)]
        return _fault(kind, message, samples[chosen], place, [frame.spot for frame in loop], ids)


def without_stack(kind: str, message: str, *, by_sanitizer: bool = False) -> Fault:
    gist = _NUMBER.sub("#", message)
    return _fault(kind, message, [], None, [gist], [lasting_id(kind, gist)], by_sanitizer)


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def _fault(
    kind: str,
    message: str,
    frames: list[Frame],
    place: Frame | None,
    marks: list[str],
    ids: list[str],
    by_sanitizer: bool = False,
) -> Fault:
    tagged = frozenset(f"{family(kind)} {mark}" for mark in marks)
    return Fault(kind, message, tuple(frames[:_KEPT_FRAMES]), place, tagged, tuple(ids), by_sanitizer)


def _own(frames: list[Frame]) -> list[Frame]:
    return [frame for frame in frames if frame.is_own] or frames


def _is_at_end_of_stack(stacks: Stacks, depth: int) -> bool:
    """A read that runs off the top of the stack also faults near it, but above, and in a shallow call."""
    reach = _LARGEST_FRAME if depth == CONSTANTS["MAX_FRAMES"] else _ABOVE_STACK
    return -_BELOW_STACK < stacks.address - stacks.stack_pointer < reach
