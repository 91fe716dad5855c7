"""Seccomp filters in classic BPF (see seccomp(2)): for the monitor, and for export."""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

ALLOW, TRACE, LOG, ERRNO, KILL = 0x7FFF0000, 0x7FF00000, 0x7FFC0000, 0x00050000, 0x80000000
MAX_INSTRUCTIONS = 4096
INSTRUCTION = struct.Struct("<HBBI")
LOAD, AND, JUMP, IF_EQUAL, IF_ABOVE, IF_AT_LEAST, IF_ANY_BIT, GIVE = (
    0x20,
    0x54,
    0x05,
    0x15,
    0x25,
    0x35,
    0x45,
    0x06,
)
# Offsets in struct seccomp_data. Each 64-bit field has its low half first.
NUMBER, ARCH, ADDRESS, ARGUMENTS = 0, 4, 8, 16
_LOW = 0xFFFFFFFF
_LONGEST_SKIP = 255
_FEW = 3

Code = list[tuple[int, int, int, int]]


class Permit(NamedTuple):
    """A call that the kernel may let through from one address."""

    number: int
    address: int
    choices: list[tuple[int, list[int]]]  # a 32-bit word of the arguments, by its offset, and its values
    forbidden: list[tuple[int, int]]  # a word, and bits that it must not have


def site_filter(arch: int, permits: Iterable[Permit]) -> bytes:
    """Whatever it does not allow goes to the supervisor, also the permits that there is no room for."""
    kept = sorted(permits, key=lambda permit: len(_checks(permit)))
    while len(code := _for_arch(arch, _by_region(kept), TRACE)) > MAX_INSTRUCTIONS:
        del kept[len(kept) * 9 // 10 :]
    return _encoded(code)


def number_filter(arch: int, numbers: Collection[int], otherwise: int) -> bytes:
    cases = {number: [_give(ALLOW)] for number in numbers}
    return _encoded(_for_arch(arch, _switch(NUMBER, cases, otherwise), otherwise))


def _for_arch(arch: int, code: Code, otherwise: int) -> Code:
    return [(LOAD, 0, 0, ARCH), (IF_EQUAL, 1, 0, arch), _give(otherwise), *code]


def _by_region(permits: Sequence[Permit]) -> Code:
    regions: defaultdict[int, defaultdict[int, dict[int, Code]]] = defaultdict(lambda: defaultdict(dict))
    for permit in permits:
        regions[permit.address >> 32][permit.number][permit.address & _LOW] = _checks(permit)
    cases = {
        region: _switch(
            NUMBER, {number: _switch(ADDRESS, sites, TRACE) for number, sites in numbers.items()}, TRACE
        )
        for region, numbers in regions.items()
    }
    return _switch(ADDRESS + 4, cases, TRACE)


def _checks(permit: Permit) -> Code:
    code: Code = []
    for offset, values in permit.choices:
        tests = [(IF_EQUAL, len(values) - at, 0, value) for at, value in enumerate(values)]
        code += [(LOAD, 0, 0, offset), *tests, _give(TRACE)]
    for offset, bits in permit.forbidden:
        code += [(LOAD, 0, 0, offset), (IF_ANY_BIT, 0, 1, bits), _give(TRACE)]
    return [*code, _give(ALLOW)]


def _switch(offset: int, cases: dict[int, Code], otherwise: int) -> Code:
    """Each case's code ends in a verdict."""

    def search(keys: list[int]) -> Code:
        if len(keys) <= _FEW:
            tests = (step for key in keys for step in _only_if(IF_EQUAL, key, cases[key]))
            return [*tests, _give(otherwise)]
        half = len(keys) // 2
        return [*_only_if(IF_AT_LEAST, keys[half], search(keys[half:])), *search(keys[:half])]

    return [(LOAD, 0, 0, offset), *search(sorted(cases))]


def _only_if(test: int, value: int, code: Code) -> Code:
    if len(code) <= _LONGEST_SKIP:
        return [(test, 0, len(code), value), *code]
    return [(test, 1, 0, value), (JUMP, 0, 0, len(code)), *code]


def _give(verdict: int) -> tuple[int, int, int, int]:
    return GIVE, 0, 0, verdict


def _encoded(code: Code) -> bytes:
    return b"".join(INSTRUCTION.pack(*step) for step in code)
