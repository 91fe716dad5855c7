import numpy as np
import pytest

from winze.binary.dominators import dominance
from winze.run.hidden import hidden_blocks
from winze.run.program import find_program
from winze.run.runner import FRESH, Runner
from winze.run.target import Target


def reached(edges, root, without):
    seen, waiting = set(), [root]
    while waiting:
        node = waiting.pop()
        if node not in seen and node not in without:
            seen.add(node)
            waiting += [target for source, target in edges if source == node]
    return seen


@pytest.mark.parametrize("seed", range(5))
def test_a_node_weighs_what_is_lost_without_it(seed):
    random = np.random.default_rng(seed)
    for _ in range(40):
        nodes = int(random.integers(2, 30))
        sources, targets = random.integers(nodes, size=(2, int(random.integers(nodes, 3 * nodes))))
        weights, edges = random.integers(100, size=nodes), list(zip(sources, targets, strict=True))
        found = dominance(sources, targets, np.array([0, 1]), weights)
        expected, earlier = np.zeros(nodes, int), set()
        for root in (0, 1):
            own = reached(edges, root, earlier)
            for node in own:
                expected[node] = weights[list(own - reached(edges, root, earlier | {node}))].sum()
            earlier |= own
        assert found.weight.tolist() == expected.tolist()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_edge_hides_what_its_tables_point_to_but_not_what_others_reach_too(build, compiler):
    program = build("layers.c", "-O0", compiler=compiler)
    with Runner(Target(program, (str(program),))) as runner:
        before, after = (runner.run_one(FRESH, data).counters for data in (b"xxx", b"L1x"))
        hidden = np.sort(hidden_blocks(runner.modules)[np.setdiff1d(after, before)])
    # The check for L has its own block, `large` and `small`. The entry of `shared` has that function.
    assert hidden[-2:].tolist() == [1 + 41 + 1, 61]


def test_an_edge_in_a_program_hides_code_in_its_library():
    with Runner(Target(find_program("djpeg"), ("djpeg",))) as runner:
        modules = runner.modules
        hidden = hidden_blocks(modules)
    program = hidden[modules.first_counters[0] : modules.first_counters[1]]
    assert program.max() > 2 * len(program)
