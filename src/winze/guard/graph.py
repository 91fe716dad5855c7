"""The control flow that the ordered models are made of, as stored in a model.

A node is a run of instructions, and stands for the last of them. Edges stay within a frame: a tail call is
an edge, and a call has an edge to where it returns. An *event* is a node that makes a system call.
"""

from array import array
from typing import Any, NamedTuple, Self

from winze.guard.model import pack, unpack

# Nodes that stand for no code.
NOWHERE, RETURN, THROW, ANY_FUNCTION, SIGNAL = range(5)
FIXED_NODES = 5
# Kinds of node. The first edge of a call or event leads on; a call's second leads to its frame's handlers.
PLAIN, CALL, EVENT, LAZY_BINDING = range(4)
# Events that stand for no call: nothing is known, the program starts, a signal handler starts.
UNKNOWN, START, HANDLER = range(3)
THROWS = 1 << UNKNOWN  # in a set of events: control can leave by longjmp or an exception


class Event(NamedTuple):
    node: int
    after: int
    site: int
    numbers: list[int]
    repeats: bool  # the kernel may start it again


class Graph(NamedTuple):
    ends: "array[int]"  # the place after each node, rising
    kinds: "array[int]"
    callees: "array[int]"
    first_edges: "array[int]"
    edges: "array[int]"
    function_starts: "array[int]"  # places, rising
    unwind_entries: "array[int]"  # for each of those
    events: list[Event]
    restorers: list[int]  # where signal handlers return to
    switches_stacks: bool  # as coroutines do

    def fields(self) -> dict[str, Any]:
        return {
            name: pack(each) if isinstance(each, array) else each for name, each in self._asdict().items()
        }

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        plain: dict[str, Any] = {
            name: unpack(each) if isinstance(each, str) else each for name, each in fields.items()
        }
        plain["events"] = [Event(*each) for each in fields["events"]]
        return cls(**plain)


class Order(NamedTuple):
    """What can happen before the next watched call. A set of events is an integer, with a bit for each."""

    passes: "array[int]"  # by node: whether its first edge can be taken with no watched call
    returns: "array[int]"  # by node: whether its frame can return with none
    firsts: "array[int]"  # by node: which of `sets` can come first, before its frame returns
    follows: "array[int]"  # by event: which of `sets` can come next, whoever the callers are
    sets: list[int]

    def fields(self) -> list[str]:
        return [*map(pack, self[:4]), pack(array("B", " ".join(map(hex, self.sets)).encode()))]

    @classmethod
    def from_fields(cls, fields: list[str]) -> Self:
        passes, returns, firsts, follows, sets = map(unpack, fields)
        return cls(passes, returns, firsts, follows, [int(each, 16) for each in sets.tobytes().split()])


def members(events: int) -> list[int]:
    return [index for index, bit in enumerate(f"{events:b}"[::-1]) if bit == "1"]
