"""Confirm candidates in a fresh process, and report those that are worth keeping."""

from collections.abc import Callable, Iterator

from winze.fuzz.batches import Batches, Candidate, Origin
from winze.fuzz.checksums import Checksums
from winze.fuzz.corpus import Corpus
from winze.fuzz.coverage import Coverage
from winze.fuzz.events import BARGAIN, Find, Folder, Notice, Report, Stateful, Task, digest
from winze.fuzz.health import check_health, describe_denied_write
from winze.fuzz.trim import Trimmer
from winze.run.protocol import CUT, ENDLESS_FUEL, EXITED, SIGNALLED
from winze.run.runner import FRESH, PLAIN, SEARCH, Outcome

_FINE_TRIM, _ROUGH_TRIM = 32, 8
_SLIGHT_GROWTH = 16
_PLAIN_WORK = 4  # a run without probes counts no edges, so it is charged as this many with them


class Judge:
    def __init__(
        self,
        task: Task,
        batches: Batches,
        coverage: Coverage,
        corpus: Corpus,
        checksums: Checksums,
        report: Callable[[Report], None],
    ) -> None:
        self._task, self._batches, self._runner = task, batches, batches.runner
        self._coverage, self._corpus, self._report = coverage, corpus, report
        self._trimmer, self._checksums = Trimmer(batches), checksums
        self.goal_met = False

    def run_seeds(self, interrupted: Callable[[], bool]) -> Iterator[int]:
        """Check the target's health, report the seeds, and yield those that can be mutated."""
        task, runner, batches = self._task, self._runner, self._batches
        judged: list[tuple[Folder | None, Outcome]] = []
        for seed in task.seeds:
            if interrupted():
                return
            # A stored hang would take its whole time again, only to name its edges.
            is_hang = seed.stored_in == "hangs"
            outcome = runner.run_one(FRESH, seed.data, batches.max_fuel if is_hang else ENDLESS_FUEL)
            judged.append(
                (
                    "hangs" if is_hang and outcome.ending == CUT else self._folder_of(seed.data, outcome),
                    outcome,
                )
            )
            if outcome.exited:
                batches.allow_fuel(outcome.fuel_used)
        check_health(runner, task.seeds[0].data, [outcome for _, outcome in judged])
        if runner.denied_write and task.number == 0:
            self._report(Notice(describe_denied_write(runner)))
        self._test_rewinding(task.seeds[0].data, judged[0][1])
        for index, (seed, (folder, outcome)) in enumerate(zip(task.seeds, judged, strict=True)):
            if folder:
                self._keep(folder, seed.data, outcome, None, seed=index)
            if outcome.exited:
                yield index

    def _test_rewinding(self, data: bytes, fresh: Outcome) -> None:
        runner = self._runner
        while runner.mode == "rewind" and fresh.exited:
            _, *rewound = (runner.run_one(SEARCH, data) for _ in range(3))
            if runner.mode != "rewind" or any(run.exited and run.status == fresh.status for run in rewound):
                return
            runner.fall_back("it ends differently in a fresh process")

    def confirm(self, candidate: Candidate) -> list[bytes]:
        """Return the forms of it that have joined the queue."""
        data, origin = candidate.data, candidate.origin
        # Forking costs far more than trimming, so what seems fit for the queue is trimmed first.
        for form in dict.fromkeys((self._trim(data, origin) if candidate.ending == EXITED else data, data)):
            repaired = self._checksums.repair(form, origin)
            if self._try(candidate._replace(data=repaired)):
                # The code that handles a wrong checksum is out of the search's sight.
                with_fault = repaired != form and self._try(
                    candidate._replace(data=form), counts_matter=False
                )
                return [repaired, form] if with_fault else [repaired]
        return []

    def accept(self, data: bytes, origin: Origin) -> bool:
        """Judge another fuzzer's input as it is. True if it has joined the queue."""
        return self._try(Candidate(data, origin, CUT, 0))

    def confirm_bargain(self, bargain: Candidate) -> bytes | None:
        data = self._checksums.repair(bargain.data, bargain.origin)
        outcome = self._runner.run_one(FRESH, data, self._batches.max_fuel)
        if not outcome.exited or outcome.rejected:
            return None
        self._keep("queue", data, outcome, bargain.origin, is_bargain=True)
        return data

    def _trim(self, data: bytes, origin: Origin) -> bytes:
        intact = self._runner.run_one(SEARCH, data, origin.fuel)
        features = self._coverage.new_features("queue", intact)
        if not intact.exited or not len(features):
            return data
        is_new_ground = self._coverage.has_new_counter(features)
        if not is_new_ground and len(data) <= len(self._corpus[origin.entry]) + _SLIGHT_GROWTH:
            return data
        pieces = _FINE_TRIM if is_new_ground else _ROUGH_TRIM
        origin = origin._replace(fuel=self._batches.fuel_for(intact.fuel_used))
        return self._trimmer.trim(data, intact, features, origin, pieces)

    def _try(self, candidate: Candidate, counts_matter: bool = True) -> bool:
        """Run it in a fresh process. True if it has joined the queue."""
        runner, coverage, data = self._runner, self._coverage, candidate.data
        outcome = runner.run_one(FRESH, data, self._batches.max_fuel)
        if candidate.ending != CUT and not runner.forced:
            runner.note_agreement((outcome.ending, outcome.status) == (candidate.ending, candidate.status))
        if not outcome.exited:
            if len(coverage.new_features("crashes" if outcome.crashed else "hangs", outcome)):
                self._confirm_fault(data, outcome, candidate.origin)
            return False
        if candidate.ending == SIGNALLED and runner.mode == "harness" and not runner.forced:
            self._report(Stateful(data, candidate.status))
        if outcome.rejected:
            return False
        features = coverage.new_features("queue", outcome)
        if not (len(features) if counts_matter else coverage.has_new_counter(features)):
            coverage.has_unconfirmed |= candidate.ending == EXITED
            return False
        self._keep("queue", data, outcome, candidate.origin)
        return True

    def _confirm_fault(self, data: bytes, probed: Outcome, origin: Origin) -> None:
        plain = self._runner.run_one(PLAIN, data)
        self._runner.work += probed.work * _PLAIN_WORK
        if (folder := _fault_folder(plain)) and len(self._coverage.new_features(folder, probed)):
            self._keep(folder, data, probed, origin, verdict=plain)

    def _folder_of(self, data: bytes, probed: Outcome) -> Folder | None:
        return "queue" if probed.exited else _fault_folder(self._runner.run_one(PLAIN, data))

    def _keep(
        self,
        folder: Folder,
        data: bytes,
        outcome: Outcome,
        origin: Origin | None,
        verdict: Outcome | None = None,
        seed: int | None = None,
        is_bargain: bool = False,
    ) -> None:
        features = self._coverage.new_features(folder, outcome)
        edges = self._coverage.new_edges(folder, features)
        self._coverage.add(folder, features)
        if seed is not None and self._task.number != 0:
            return
        verdict, goal = verdict or outcome, self._task.goal
        meets_goal = (goal.crash and verdict.crashed) or (
            verdict.exited and verdict.status == goal.exit_status
        )
        self.goal_met |= meets_goal
        self._report(
            Find(
                folder=folder,
                data=data,
                operation=BARGAIN if is_bargain else origin.activity.operation if origin else "seed",
                parent=digest(self._corpus[origin.entry]) if origin else None,
                seed=seed,
                runs=self._runner.runs,
                exit_status=verdict.status if verdict.exited else None,
                signal=verdict.status if verdict.ending == SIGNALLED and folder == "crashes" else None,
                message=verdict.message,
                features=frozenset(features.tolist()),
                edges=frozenset(edges.tolist()),
                meets_goal=meets_goal,
            )
        )


def _fault_folder(plain: Outcome) -> Folder | None:
    """A fault counts only if the program shows it without any probe."""
    return "crashes" if plain.crashed else "hangs" if plain.overrun == "time" else None
