"""What instructions do to registers and memory, in the few terms that data flow needs."""

from typing import NamedTuple

# Plain numbers, because the loop that follows effects would spend its time looking up enum members.
NUMBER = 0  # register = number
ADDRESS = 1  # register = the address `number` in this module
OFFSET = 2  # register = source + number
EITHER = 3  # register = itself or source
LOAD = 4  # register = `size` bytes at source + number
STORE = 5  # `size` bytes at source + number = register
CHANGE = 6  # register = something else
USE = 7  # source + number goes into something else


class Effect(NamedTuple):
    kind: int
    register: int = 0
    source: int = 0
    number: int = 0
    size: int = 0


class Convention(NamedTuple):
    """The roles of a processor's registers."""

    register_count: int
    stack: int
    frame: int
    scratch: int  # not a real one: it holds operands in passing, and an indirect call's target
    unknown: int  # not a real one either: it never holds a known value
    arguments: tuple[int, ...]
    result: int
    return_address_size: int  # on the stack, at a function's start
    changed_by_call: tuple[int, ...]
    system_call: tuple[int, ...]  # the number, then the arguments
    changed_by_system_call: tuple[int, ...]
