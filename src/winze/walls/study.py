"""From targets and their corpora to a ranked list of walls."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from winze.fuzz.health import check_health
from winze.run.plugins import runner_with_plugins
from winze.run.runner import FRESH, Runner
from winze.walls import harnesses, places
from winze.walls.advice import Advisor
from winze.walls.causes import Judge
from winze.walls.code import Program
from winze.walls.conditions import Conditions
from winze.walls.evidence import Evidence, Question
from winze.walls.frontier import Barrier, Frontier, Gate
from winze.walls.noise import is_standard
from winze.walls.origins import Slicer
from winze.walls.relevance import Covered, Relevance
from winze.walls.result import Unreached, Values, Wall
from winze.walls.sources import string_literals
from winze.walls.subjects import Subject
from winze.walls.survey import Survey, survey
from winze.walls.values import describe

_NAMED_FUNCTIONS = 3
_MIN_STUDIED_GATES = 200


class Watcher(Protocol):
    def notice(self, text: str) -> None: ...

    def progress(self, step: str, done: float, total: float) -> None: ...


@dataclass(frozen=True)
class Findings:
    walls: list[Wall]  # those that an input could pass, then options, then resources; each by what they hide
    unreached: list[Unreached]
    surveys: list[Survey]
    blocks_run: list[int]  # for each target


def find_walls(
    subjects: Sequence[Subject], watcher: Watcher, *, with_std: bool, with_unreached: bool
) -> Findings:
    with ExitStack() as cleanup:
        studies = []
        for subject in subjects:
            corpus = [seed.data for seed in subject.inputs]
            runner = cleanup.enter_context(
                runner_with_plugins(replace(subject.target, skips_prelude=False), corpus, watcher.notice)
            )
            studies.append(_Study(subject, runner, watcher))
        passed = harnesses.passed_elsewhere([(each.program, each.taken) for each in studies])
        frontiers = [
            Frontier(each.program, each.inputs, each.taken, others)
            for each, others in zip(studies, passed, strict=True)
        ]
        covered = list(map(Covered, frontiers))
        walls = []
        for number, (study, frontier) in enumerate(zip(studies, frontiers, strict=True)):
            walls += study.walls(frontier, Relevance(frontier, covered, with_std), number)
    walls.sort(
        key=lambda wall: (
            0 if wall.cause.is_passable else 1 + (wall.cause == "resource"),
            -wall.behind,
            -wall.inputs,
        )
    )
    return Findings(
        harnesses.distinct(walls),
        harnesses.unreached(frontiers, covered, with_std) if with_unreached else [],
        [each.survey for each in studies],
        [int(each.program.graph.weights[each.own].sum()) for each in frontiers],
    )


class _Study:
    def __init__(self, subject: Subject, runner: Runner, watcher: Watcher) -> None:
        self._runner, self._watcher = runner, watcher
        self._seeds = [*subject.inputs, *subject.hangs]
        self._corpus = [seed.data for seed in self._seeds]
        count = len(subject.inputs)
        self.survey = survey(
            runner,
            self._corpus[:count],
            self._corpus[count:],
            lambda done: watcher.progress("Running the corpus", done, len(self._corpus)),
        )
        sample = self._corpus[int(self.survey.survived.argmax())]
        check_health(runner, sample, [runner.run_one(FRESH, sample)])
        self.program = Program(runner.modules)
        self.inputs = self.program.by_node(self.survey.inputs)
        taken = self.survey.inputs > 0
        taken[runner.start_up_counters] = True
        self.taken = self.program.by_node(taken)

    def walls(self, frontier: Frontier, relevance: Relevance, number: int) -> list[Wall]:
        barriers = [each for each in frontier.barriers if each.gates[0].inputs and relevance.is_wall(each)]
        barriers.sort(key=lambda each: -each.behind)
        # Gates that are no walls may still be why a wall stands.
        gates = list(dict.fromkeys([*(each.gates[0] for each in barriers), *frontier.gates.values()]))
        count = max(len(barriers), _MIN_STUDIED_GATES)
        slicer = Slicer(self.program, frontier.own)
        conditions = Conditions(self.program, slicer)
        for done, gate in enumerate(gates[:count]):
            self._watcher.progress("Reading the branches", done, count)
            conditions.of(gate)

        evidence = Evidence(
            self._runner,
            self._corpus,
            self.survey,
            [
                Question(
                    [test.site for test in conditions.of(gate).tests], self._witnesses(gate), gate.inputs
                )
                for gate in gates[:count]
                if gate.inputs
            ],
            [
                site
                for gate in gates[count:]
                if (site := gate.module.site_at.get(gate.module.setter_of.get(gate.row, -1))) is not None
            ],
        )
        evidence.gather(lambda share: self._watcher.progress("Changing inputs", share, 1))
        judge = Judge(frontier, conditions, evidence)
        advisor = Advisor(slicer, conditions, judge)
        names = {seed.data: seed.name for seed in self._seeds}

        def explain(barrier: Barrier) -> Wall:
            gate = barrier.gates[0]
            verdict, witnesses = judge.verdict(gate), self._witnesses(gate)
            values = Values()
            if test := verdict.test:
                literals = string_literals(test.place.module.lines(test.place.row)) + string_literals(
                    gate.lines
                )
                values = describe(verdict.cause, test, verdict.effect, evidence.seen(test.site), literals)
            if values.guess is not None:
                values = replace(values, guess=evidence.seals.restore(values.guess))
            location, *callers = places.gate_locations(gate)
            tried = [verdict.effect.data] if verdict.effect else []
            return Wall(
                location=location,
                inlined_into=callers,
                context=places.context(gate, location),
                cause=verdict.cause,
                behind=barrier.behind,
                inputs=gate.inputs,
                hides=self._hidden_functions(barrier),
                says=_message(gate),
                values=values,
                advice=advisor.advise(gate, verdict, values),
                example=next(
                    (names[each] for each in tried if each in names), self._seeds[witnesses[0]].name
                ),
                counters=frozenset(map(self.program.counter_of, frontier.ways_past(barrier))),
                reached_by=frozenset(
                    self.program.counter_of(node)
                    for each in barrier.gates
                    for node in (each.node, *each.beside)
                ),
                witnesses=list(dict.fromkeys([*tried, *(self._corpus[index] for index in witnesses)])),
                target=number,
            )

        return list(map(explain, barriers))

    def _witnesses(self, gate: Gate) -> list[int]:
        counter = self.program.counter_of(gate.beside[0])
        return list(dict.fromkeys(int(each[counter]) for each in (self.survey.cheapest, self.survey.richest)))

    def _hidden_functions(self, barrier: Barrier) -> list[str]:
        gate, sizes = barrier.gates[0], Counter[str]()
        for module in self.program.modules if barrier.behind > 1 else ():
            blocks = barrier.hidden - module.first_block_node
            rows = module.graph.blocks[blocks[(blocks >= 0) & (blocks < len(module.blocks))]]
            for function, count in zip(
                *np.unique(module.map.function_of[rows], return_counts=True), strict=True
            ):
                owner = module.functions.owners[function]
                is_home = module is gate.module and owner == module.function_of(gate.row)
                symbol = module.functions.symbols(owner)[0]
                if not is_home and not symbol.startswith("sub_") and not is_standard(symbol):
                    sizes[places.function_name(module, owner)] += int(count)
        return [name for name, _ in sizes.most_common(_NAMED_FUNCTIONS)]


def _message(gate: Gate) -> str:
    stop = gate.module.block_ends[gate.module.block_of(gate.target)]
    return next((text.strip() for text in gate.module.texts_in(gate.target, stop) if len(text) > 3), "")
