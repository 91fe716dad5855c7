"""How much code lies behind each edge of a running target."""

import numpy as np

from winze import cache
from winze.binary.instructions import Indexes
from winze.probes.program_graph import Part, hidden_by_counter, hidden_name
from winze.run.modules import Modules, fill_cache_apart
from winze.run.protocol import FIRST_COUNTER


def probed_parts(modules: Modules) -> list[Part]:
    return [
        Part(path, plan.folder.name, modules.choice)
        for path, plan in zip(modules.paths, modules.plans, strict=True)
        if plan.facts.counters and plan.facts.has_image
    ]


def hidden_blocks(modules: Modules) -> Indexes:
    """By counter: the blocks that only its edge leads to, across calls and modules, with nothing covered."""
    hidden = np.zeros(modules.counters, np.int64)
    if parts := probed_parts(modules):
        if not cache.entry_path(hidden_name(parts)).exists():
            fill_cache_apart(parts[0].path, hidden_by_counter, parts)
        hidden[FIRST_COUNTER:] = hidden_by_counter(parts)
    return hidden
