"""Dominators: the nodes of a graph that can be reached only through a given one."""

from typing import NamedTuple

import numba
import numpy as np

from winze.binary.instructions import Indexes


class Dominance(NamedTuple):
    """By node. One that no root reaches has -1, 0 and -1."""

    parent: Indexes  # its nearest dominator; -1 for a root
    weight: Indexes  # its own and that of all it dominates
    root: Indexes


def dominance(sources: Indexes, targets: Indexes, roots: Indexes, weights: Indexes) -> Dominance:
    """Each root gets what no earlier root reaches. Its edges into their parts do not count."""
    forward, backward = adjacency(sources, targets, len(weights)), adjacency(targets, sources, len(weights))
    result = Dominance(np.full(len(weights), -1), np.zeros(len(weights), np.int64), np.full(len(weights), -1))
    _semi_nca(*forward, *backward, roots, weights, np.full((8, len(weights)), -1), *result)
    return result


def adjacency(sources: Indexes, targets: Indexes, nodes: int) -> tuple[Indexes, Indexes]:
    """Where each node's targets begin, and those targets."""
    return np.append(0, np.bincount(sources, minlength=nodes).cumsum()), targets[
        sources.argsort(kind="stable")
    ]


@numba.njit(cache=True, _nrt=False)  # type: ignore[untyped-decorator]
def _semi_nca(
    first_out: Indexes,
    successors: Indexes,
    first_in: Indexes,
    predecessors: Indexes,
    roots: Indexes,
    weights: Indexes,
    scratch: Indexes,
    parents: Indexes,
    totals: Indexes,
    root_of: Indexes,
) -> None:
    """Georgiadis's Semi-NCA. Apart from `number`, the scratch rows are indexed in depth-first order."""
    number, node_at, cursor, dominator = scratch[0], scratch[1], scratch[2], scratch[3]
    semi, label, ancestor, path = scratch[4], scratch[5], scratch[6], scratch[7]
    count = 0
    for root in roots:
        if number[root] >= 0:
            continue
        first, current, node = count, -1, root
        while node >= 0:
            number[node], node_at[count], cursor[count], root_of[node] = count, node, first_out[node], root
            semi[count], label[count], dominator[count], ancestor[count] = count, count, current, current
            current, count, node = count, count + 1, -1
            while current >= 0 and node < 0:
                if cursor[current] == first_out[node_at[current] + 1]:
                    current = dominator[current]
                    continue
                if number[successors[cursor[current]]] < 0:
                    node = successors[cursor[current]]
                cursor[current] += 1

        for current in range(count - 1, first, -1):
            for edge in range(first_in[node_at[current]], first_in[node_at[current] + 1]):
                start = top = number[predecessors[edge]]
                if start < first:
                    continue
                depth = 0
                while top > current and ancestor[top] > current:
                    path[depth], depth, top = top, depth + 1, ancestor[top]
                for step in range(depth - 1, -1, -1):
                    each = path[step]
                    label[each] = min(label[each], label[ancestor[each]])
                    ancestor[each] = ancestor[ancestor[each]]
                semi[current] = min(semi[current], label[start])
            label[current] = semi[current]

        for current in range(first + 1, count):
            while dominator[current] > semi[current]:
                dominator[current] = dominator[dominator[current]]
            parents[node_at[current]] = node_at[dominator[current]]
        for current in range(count - 1, first - 1, -1):
            node = node_at[current]
            totals[node] += weights[node]
            if current > first:
                totals[parents[node]] += totals[node]
