"""Candidate instructions: Mishegos's three generators, and simpler forms of an example."""

import numpy as np

from winze.diff.answers import CODE_BYTES, MAX_CODE, SIZE_AT
from winze.diff.verdicts import CRASHED
from winze.diff.x86.encoding import LEGACY_PREFIXES, OPTION_FIELDS
from winze.fuzz.kernels import below, kernel, move, step, whole

SLIDING, STRUCTURED, HAVOC, PLAUSIBLE = range(4)
GENERATORS = {"sliding": SLIDING, "structured": STRUCTURED, "havoc": HAVOC}
_MAX_SIMPLER_FORMS = 3 * MAX_CODE + len(OPTION_FIELDS)
_PREFIXES = np.frombuffer(LEGACY_PREFIXES, np.uint8)
_FIELD_BYTES = 7
_EVEX_MAPS = np.array([1, 1, 2, 2, 2, 3, 5, 6])


def generate(generator: int, state: np.ndarray, count: int) -> np.ndarray:
    codes = np.zeros((count, CODE_BYTES), np.uint8)
    _generate(generator, state, np.zeros(64, np.uint8), codes)
    return codes


@kernel
def _generate(generator: int, state: np.ndarray, draft: np.ndarray, codes: np.ndarray) -> None:
    row = 0
    while row < len(codes):
        size = 0
        if generator != HAVOC:
            count = (
                4
                if generator == SLIDING
                else below(state, 5)
                if generator == STRUCTURED
                else below(state, 4) // 2
            )
            for _ in range(count):
                draft[size], size = _PREFIXES[below(state, len(_PREFIXES))], size + 1
            choice = below(state, 3 if generator == SLIDING else 2 if generator == STRUCTURED else 6)
            if choice == 0 or (choice == 2 and generator == SLIDING):
                draft[size], size = 0x40 + below(state, 16) if choice == 0 else below(state, 256), size + 1
            size = _opcode(state, draft, size, generator == PLAUSIBLE)
        if generator == SLIDING:  # ModRM and SIB, then perhaps a displacement and an immediate
            tail = 2 + (below(state, 2) << below(state, 4)) + (below(state, 2) << below(state, 4))
        elif generator == STRUCTURED:
            tail = below(state, 2) + below(state, 2) + below(state, 6)
        else:
            tail = 1 + below(state, MAX_CODE) if generator == HAVOC else MAX_CODE - size
        size = fill_randomly(state, draft, size, size + tail)
        windows = max(size - MAX_CODE, 0) + 1 if generator == SLIDING else 1
        for start in range(min(windows, len(codes) - row)):
            move(codes[row], 0, draft, start, min(size, MAX_CODE))
            codes[row, SIZE_AT], row = min(size, MAX_CODE), row + 1


@step
def fill_randomly(state: np.ndarray, data: np.ndarray, start: int, end: int) -> int:
    bits = 0
    for at in range(start, end):
        bits = bits >> 8 if (at - start) % 3 else below(state, 1 << 24)
        data[at] = bits
    return end


@step
def _opcode(state: np.ndarray, draft: np.ndarray, at: int, plausible: bool) -> int:
    """One of eight shapes. A plausible one names a map that exists, and sets the bits that must be set."""
    shape = below(state, 8)
    end = fill_randomly(state, draft, at, at + (1, 2, 3, 3, 3, 4, 4, 5)[shape])
    if shape:
        draft[at] = (0, 0x0F, 0x0F, 0x0F, 0xC5, 0xC4, 0x8F, 0x62)[shape]
    if shape in (2, 3):
        draft[at + 1] = 0x38 if shape == 2 else 0x3A
    elif plausible and shape in (5, 6):
        draft[at + 1] = draft[at + 1] & 0xE0 | (1 if shape == 5 else 8) + below(state, 3)
    elif plausible and shape == 7:
        draft[at + 1] = draft[at + 1] & 0xF0 | _EVEX_MAPS[below(state, 8)]
        draft[at + 2] |= 4
        draft[at + 3] |= 8 * below(state, 2)
    if plausible and shape >= 4 and below(state, 2):  # no second source
        draft[at + (1 if shape == 4 else 2)] |= 0x78
    return end


@kernel
def vary(state: np.ndarray, codes: np.ndarray) -> None:
    """Flip a bit or two where an instruction's fields are, or add a prefix."""
    for row in range(len(codes)):
        code, flips = codes[row], below(state, 4)
        size = max(whole(code[SIZE_AT]), 1)
        if flips == 0 or not below(state, 8):
            size = min(size + 1, MAX_CODE)
            move(code, 1, code, 0, size - 1)
            code[0] = _PREFIXES[below(state, len(_PREFIXES))] if below(state, 4) else 0x40 + below(state, 16)
        for _ in range((flips + 1) // 2):
            code[below(state, min(size, _FIELD_BYTES))] ^= 1 << below(state, 8)
        code[SIZE_AT] = fill_randomly(state, code, size, MAX_CODE)


def simpler_forms(codes: np.ndarray, verdicts: np.ndarray, zeros: bool) -> np.ndarray:
    """Each code with fewer prefixes or options, cut to its length, and if asked with zeros at its end."""
    forms = np.zeros((len(codes) * _MAX_SIMPLER_FORMS, CODE_BYTES), np.uint8)
    return forms[: _simplify(codes, verdicts, zeros, forms)]


@kernel
def _simplify(codes: np.ndarray, verdicts: np.ndarray, zeros: bool, forms: np.ndarray) -> int:
    count = 0
    for row in range(len(codes)):
        code, prefixes = codes[row], whole(verdicts[row]["prefix_count"])
        size, longest = whole(code[SIZE_AT]), whole(verdicts[row]["longest"])
        for dropped in range(-(prefixes > 1), prefixes):
            start, end = (0, prefixes) if dropped < 0 else (dropped, dropped + 1)
            move(forms[count], 0, code, 0, start)
            move(forms[count], start, code, end, size - end)
            forms[count, SIZE_AT], count = MAX_CODE, count + 1  # without 66 it may need more bytes
        for bit in range(len(OPTION_FIELDS)):
            at = prefixes + OPTION_FIELDS[bit, 0]
            if verdicts[row]["options"] >> bit & 1 and at < size:
                move(forms[count], 0, code, 0, CODE_BYTES)
                forms[count, at] = code[at] & ~OPTION_FIELDS[bit, 1] | OPTION_FIELDS[bit, 2]
                count += 1
        if longest < size:
            move(forms[count], 0, code, 0, longest)
            forms[count, SIZE_AT], count = longest, count + 1
            continue
        # Its answers may not tell how many bytes matter, as after a crash.
        for kept in range(1, size):
            if zeros and code[kept]:
                move(forms[count], 0, code, 0, kept)
                forms[count, SIZE_AT], count = size, count + 1
            if verdicts[row]["kind"] == CRASHED or longest == MAX_CODE:
                move(forms[count], 0, code, 0, kept)
                forms[count, SIZE_AT], count = kept, count + 1
    return count
