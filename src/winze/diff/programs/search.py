"""One worker's search: fuzz each program in turn from one corpus, and run every batch on all of them.

As in NEZHA (Petsios and others, 2017), an input is kept if it reaches new code in any program, or if
the programs' outcomes form a new combination.
"""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from winze.diff.cohorts import Cohorts
from winze.diff.programs.judging import is_told_by_words, judge_programs
from winze.diff.programs.outcomes import Entrant, differences
from winze.diff.programs.shrink import shrink
from winze.diff.recorder import Recorder, Shelf
from winze.diff.team import Shift
from winze.diff.verdicts import AGREED, CRASHED
from winze.fuzz.events import Find, Notice, Report, Seed, Task
from winze.run.target import MAX_INPUT_BYTES, Target

# Of all work: examining the first input of each combination, and examining more of them.
_FIRST_LOOKS, _FURTHER_LOOKS = 0.5, 0.2
_MAX_SAMPLES = 64
_FUEL_PER_BYTE = 16
# Work is about a nanosecond. These keep a slow program from holding up a quick one, or the end.
_WORK_PER_STRETCH, _WORK_PER_SHRINK = 50_000_000, 1_000_000_000


@dataclass(frozen=True)
class ProgramJob:
    targets: Sequence[Target]
    seeds: list[Seed]
    shelf: Shelf
    random_seed: int

    def start(self, worker: int, cleanup: ExitStack, say: Callable[[str], None]) -> "ProgramSearch":
        compares_output = self.shelf.panel.comparison == "output"
        entrants = [cleanup.enter_context(Entrant(target, say, compares_output)) for target in self.targets]
        return ProgramSearch(self, worker, entrants, say)


class ProgramSearch:
    def __init__(
        self, job: ProgramJob, worker: int, entrants: list[Entrant], say: Callable[[str], None]
    ) -> None:
        say("Loading the search, which is compiled on first use")
        from winze.fuzz.search import Search

        self.recorder = Recorder(job.shelf, worker)
        self._shelf, self._entrants, self._say = job.shelf, entrants, say
        self._random = np.random.default_rng([job.random_seed, job.shelf.session, worker])
        self._finds: deque[tuple[int | None, bytes]] = deque()  # with the program whose search has them
        self._firsts: deque[bytes] = deque()
        self._samples: dict[int, bytes] = {}  # the latest input of each combination that needs more looks
        self._verdicts: dict[int, np.ndarray | None] = {}  # of the combinations that have one symptom
        self._examples: dict[bytes, tuple[np.ndarray, bool]] = {}  # the verdict, and whether words tell it
        self._known = {seed.data for seed in job.seeds}
        self._fuzzing, self._looking = [0] * len(entrants), 0
        self._searches = []
        for position, entrant in enumerate(entrants):
            task = Task(entrant.target, job.seeds, 0, 1, int(self._random.integers(1 << 62)), None)
            self._searches.append(Search(task, entrant, partial(self._hear, position)))
            self._searches[-1].run_seeds(lambda: False)
        for entrant in entrants:
            entrant.calibrate(job.seeds[0].data)
            entrant.listener = self._mirror
        self._seeds = deque(seed.data for seed in job.seeds if worker == 0)

    def _hear(self, position: int, report: Report) -> None:
        if isinstance(report, Notice):
            self._say(report.text)
        elif isinstance(report, Find) and report.seed is None:
            if report.folder == "queue":
                self._finds.append((position, report.data))
            # Batches miss a hang, a forced checksum, a child's output, and most of a slow program's runs.
            if report.folder != "queue" or not all(entrant.is_quick_and_true for entrant in self._entrants):
                self._firsts.append(report.data)

    def _work(self) -> int:
        return sum(entrant.work for entrant in self._entrants)

    def step(self, shift: Shift) -> bool:
        before = self._work()
        if self._seeds:
            self._examine(self._seeds.popleft())
        elif self._finds:
            self._share(shift)
        elif self._firsts and self._looking <= _FIRST_LOOKS * before:
            self._examine(self._firsts.popleft())
            self._looking += self._work() - before
        elif self._samples and self._looking <= _FURTHER_LOOKS * before:
            self._examine(self._samples.pop(next(iter(self._samples))))
            self._looking += self._work() - before
        else:
            turn = self._fuzzing.index(min(self._fuzzing))
            self._searches[turn].step()
            self._fuzzing[turn] += self._work() - before + 1
            self._adopt([(None, data) for data in shift.exchange([])])
        return True

    def finish(self, shift: Shift) -> None:
        shift.linger(lambda: bool(self._firsts), lambda: self._examine(self._firsts.popleft()))

    def _share(self, shift: Shift) -> None:
        finds = [self._finds.popleft() for _ in range(len(self._finds))]
        for _, data in finds:
            if (combination := int(self._combinations([data])[0])) and combination not in self._verdicts:
                self._note(combination, data, 1)
            self._shelf.folder.save_input(data)
        self._adopt([*finds, *((None, data) for data in shift.exchange([data for _, data in finds]))])

    def _adopt(self, finds: Sequence[tuple[int | None, bytes]]) -> None:
        for finder, data in finds:
            if data not in self._known:
                self._known.add(data)
                for search in (each for at, each in enumerate(self._searches) if at != finder):
                    search.adopt(
                        Find(
                            "queue", data, "", None, None, 0, None, None, "", frozenset(), frozenset(), False
                        )
                    )

    def _mirror(self, source: Entrant, runs: np.ndarray, fuel: int) -> None:
        """Run a stretch of one program's batch on the others."""
        others_work = sum(entrant.work_per_run for entrant in self._entrants if entrant is not source)
        runs = runs[: 1 + int(_WORK_PER_STRETCH / others_work)]
        places, inputs = runs[["offset", "size"]].copy(), source.memory.inputs
        places["offset"] = np.minimum(places["offset"], len(inputs))
        places["size"] = np.minimum(
            places["size"], np.minimum(len(inputs) - places["offset"], MAX_INPUT_BYTES)
        )
        start, end = places["offset"].min(), (places["offset"] + places["size"]).max()
        sketches = []
        for entrant in self._entrants:
            if entrant is source:
                sketches.append(source.sketch(runs))
                continue
            entrant.memory.inputs[start:end] = inputs[start:end]
            entrant.memory.runs[["offset", "size"]][: len(runs)] = places
            sketches.append(entrant.sketch_loaded(len(runs), fuel))
        self.recorder.cohorts += len(runs)
        numbers = differences(sketches)
        by_size = numbers.nonzero()[0]
        by_size = by_size[places["size"][by_size].argsort(kind="stable")]
        for number, first, count in zip(*np.unique(numbers[by_size], True, return_counts=True), strict=True):
            offset, size = places[by_size[first]].tolist()
            self._note(int(number), inputs[offset : offset + size].tobytes(), int(count))

    def _note(self, combination: int, data: bytes, count: int) -> None:
        if combination not in self._verdicts:
            self._verdicts[combination] = None
            self._firsts.appendleft(data)
        elif (verdict := self._verdicts[combination]) is not None:
            self.recorder.count_again(verdict, count)
        elif combination in self._samples or len(self._samples) < _MAX_SAMPLES:
            self._samples[combination] = data

    def _combinations(self, inputs: Sequence[bytes]) -> np.ndarray:
        fuel = _FUEL_PER_BYTE * max(map(len, inputs))
        return differences([each.sketch_loaded(each.memory.load(inputs), fuel) for each in self._entrants])

    def _examine(self, data: bytes) -> None:
        """Shrink the input if it seems to disagree, and record what fresh processes say."""
        (combination,) = self._combinations([data]).tolist()
        smallest = data
        if combination:
            work = sum(entrant.work_per_run for entrant in self._entrants)
            tries = int(_WORK_PER_SHRINK / work)
            smallest = shrink(
                data,
                lambda forms: self._combinations(forms) == combination,
                tries,
                all(entrant.is_quick_and_true for entrant in self._entrants),
            )
        if smallest in self._examples:
            verdict, is_told = self._examples[smallest]
            self.recorder.count_again(verdict, 1)
        else:
            cohort = self._cohort(smallest)
            verdict, _ = judge_programs(cohort, thorough=False)
            if verdict["kind"] == AGREED and smallest != data:  # a batch can mislead
                smallest, cohort = data, self._cohort(data)
                verdict, _ = judge_programs(cohort, thorough=False)
            news = self.recorder.add(verdict, np.ones(1, np.int64), lambda rows: cohort)
            is_told = is_told_by_words(cohort)
            if verdict["kind"] != AGREED:
                self._examples[smallest] = verdict, is_told
            if news.is_best[0] and verdict["kind"] > CRASHED:
                self._finds.append((None, smallest))
        if is_told and verdict["kind"] != AGREED:
            self._verdicts[combination] = verdict

    def _cohort(self, data: bytes) -> Cohorts:
        columns: dict[str, object] = {"input": [data.hex()]}
        for at, entrant in enumerate(self._entrants):
            status, text = entrant.answer(data)
            columns |= {f"status_{at}": [status], f"ndecoded_{at}": [0], f"result_{at}": [text]}
        return Cohorts.from_columns(self._shelf.panel, columns)
