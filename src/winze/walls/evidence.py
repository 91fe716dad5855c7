"""Run inputs with compares on, to learn what the walls' operands are and what moves them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from winze.fuzz.batches import Batches
from winze.run.runner import COMPARE, Runner
from winze.walls.operands import Collector, Seen
from winze.walls.seals import Seals
from winze.walls.survey import Survey, run_inputs
from winze.walls.trials import Effect, Trials, padded

# In the runner's units of work, about a nanosecond each, so that a report can be repeated.
_VALUES_WORK, _TRIALS_WORK = 3_000_000_000, 8_000_000_000
_TOP_WALLS, _TOP_WALLS_OVERDRAFT = 24, 4  # these are tried with each of their inputs
_ENOUGH_EFFECTS, _SEALED_INPUTS = 3, 4
_SAMPLE = 64
SETTLED_INPUTS = 32  # an operand that this many inputs leave as it is comes last


class Question(NamedTuple):
    """About one gate."""

    sites: list[int]
    witnesses: list[int]  # inputs that reach it
    inputs: int


class Evidence:
    def __init__(
        self,
        runner: Runner,
        corpus: Sequence[bytes],
        survey: Survey,
        questions: list[Question],
        others: list[int],
    ) -> None:
        """The questions are in the order of rank. `others` are sites to watch in passing."""
        self._runner, self._corpus, self._survey = runner, corpus, survey
        self._questions = [each for each in questions if each.sites]
        self._batches, self._trials = Batches(runner), Trials(runner)
        self._batches.allow_fuel(int(survey.fuel[survey.survived].max(initial=0)))
        self.seals = Seals(runner, self._batches.max_fuel)
        watched = sorted({*others, *(site for each in questions for site in each.sites)})
        self._collector = Collector(runner.modules.sites, watched)
        self._wanted = np.zeros(len(runner.modules.sites), bool)
        self._wanted[watched] = True
        self.effects: defaultdict[int, list[Effect]] = defaultdict(list)  # by site

    def gather(self, advance: Callable[[float], None]) -> None:
        """`advance` is told the share that is done."""
        self._collect([index for each in self._questions for index in each.witnesses])
        top, rest = self._questions[:_TOP_WALLS], self._questions[_TOP_WALLS:]
        for index in list(dict.fromkeys(index for each in top for index in each.witnesses))[:_SEALED_INPUTS]:
            self.seals.lift(self._corpus[index])
        rest.sort(key=self._is_settled)
        start = self._runner.work
        for done, question in enumerate(top + rest):
            spent = (self._runner.work - start) / _TRIALS_WORK
            if spent > (_TOP_WALLS_OVERDRAFT if done < len(top) else 1) and done:
                break
            advance(min(max(spent, done / len(self._questions)), 1))
            self._answer(question, is_top=done < len(top))

    def _is_settled(self, question: Question) -> bool:
        return question.inputs >= SETTLED_INPUTS and all(
            len(self.seen(site).pairs) <= 1 for site in question.sites
        )

    def _answer(self, question: Question, is_top: bool) -> None:
        def effects() -> list[Effect]:
            return [effect for site in question.sites for effect in self.effects[site]]

        for index in question.witnesses:
            data = self._corpus[index]
            if all(effect.data != data for effect in effects()) and (is_top or not effects()):
                self._try(data, index, question.sites)
        if not any(effect.sources for effect in effects()):
            for effect in [effect for effect in effects() if effect.reads_past_end][:1]:
                self._try(padded(effect.data), question.witnesses[0], question.sites)

    def is_checksum(self, site: int) -> bool:
        return site in self._runner.forced

    def seen(self, site: int) -> Seen:
        return self._collector.seen(site)

    def _collect(self, first: list[int]) -> None:
        runner, start = self._runner, self._runner.work
        rest = np.random.default_rng(0).permutation(len(self._corpus)).tolist()
        order = list(dict.fromkeys([*first, *rest]))
        for sample in _chunks([self._corpus[index] for index in order]):
            for _, runs in run_inputs(runner, COMPARE, sample, 0, self._batches.max_fuel):
                self._collector.add(runner.memory.compares[: runs["compares_end"].max()], runner.memory.texts)
            if runner.work - start > _VALUES_WORK:
                break

    def _try(self, data: bytes, like: int, urgent: list[int]) -> None:
        """One input's trials answer for every site that it visits. Each site needs only a few answers."""
        self._wanted[urgent] = True
        fuel = self._batches.fuel_for(int(self._survey.fuel[like]) + len(data))
        for site, effect in self._trials.run(data, fuel, self._wanted, urgent).items():
            self.effects[site].append(effect)
            self._wanted[site] = len(self.effects[site]) < _ENOUGH_EFFECTS


def _chunks(inputs: list[bytes]) -> Iterator[list[bytes]]:
    return (inputs[first : first + _SAMPLE] for first in range(0, len(inputs), _SAMPLE))
