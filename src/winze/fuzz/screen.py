"""Sort a large set of seeds in batches, so that only those that add something need a fresh process."""

from collections.abc import Sequence

import numpy as np

from winze.fuzz.events import Seed
from winze.run.runner import Runner
from winze.run.survey import check_rewinding, survey

MAX_UNSCREENED = 512
_FUEL_PER_MS = 25_000


def screen(runner: Runner, seeds: Sequence[Seed]) -> list[int]:
    """The numbers of the seeds that cover all that the rest do, and of the stored crashes and hangs."""
    faulty = [index for index, seed in enumerate(seeds) if seed.stored_in in ("crashes", "hangs")]
    if len(seeds) - len(faulty) <= MAX_UNSCREENED:
        return list(range(len(seeds)))
    # What is stored goes first, or each start would add the seeds that the last one had no need of.
    ranks = np.array([len(seed.data) + ((not seed.stored_in) << 32) for seed in seeds])
    order = np.argsort(ranks, kind="stable")
    order = order[~np.isin(order, faulty)]
    inputs = [seeds[index].data for index in order.tolist()]
    check_rewinding(runner, inputs)
    fuel = _FUEL_PER_MS * runner.target.timeout_ms
    novel = np.concatenate([stretch.novel for stretch in survey(runner, inputs, fuel, list_edges=False)])
    novel[0] = True  # a harness may reject them all
    runner.memory.seen[:, : runner.modules.counters] = 0
    return sorted([*order[novel].tolist(), *faulty])
