"""Read a decoder's text into a meaning: the same numbers for every way to spell an instruction."""

import numpy as np

from winze.diff.x86 import spellings as words
from winze.diff.x86.encoding import ADDRESS_SIZE, OPERAND_SIZE, REX_W, Outline
from winze.diff.x86.spellings import MULTIPLIER, SLOTS, Lexicon, key_of
from winze.fuzz.kernels import step, whole

# A meaning is a row of numbers. These must be equal in two that are the same,
MNEMONIC, PREFIXES, DECORATIONS, COUNT = range(4)
# these are 0 where the decoder does not say,
SIZE, SEGMENT, ADDRESSING, COPIES, SPARE_OPERAND = range(4, 9)
# and these follow from the mnemonic.
FAMILY, RULES, IMPLICIT, OPERANDS = range(9, 13)
# Then come the operands. The name of a memory operand is the sum of its registers' names times their scales.
TYPE, NAME, NUMBER, WIDTH, WIDE, BIT, OPERAND_FIELDS = range(7)
REGISTER, IMMEDIATE, MEMORY = 1, 2, 3
MAX_OPERANDS = 6
MEANING_FIELDS = OPERANDS + (MAX_OPERANDS + 1) * OPERAND_FIELDS

# The mnemonic of a text that has only prefixes, and of one that has nothing.
ONLY_PREFIXES, NOTHING = 1, 0

_BLANK, _LETTER, _DIGIT, _COMMENT, _SIGN = range(5)
_CLASS = np.full(256, _LETTER, np.uint8)
_CLASS[:33], _CLASS[48:58] = _BLANK, _DIGIT
_CLASS[list(b"#;")], _CLASS[list(b"[]{}()<>+-*:,")] = _COMMENT, _SIGN
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8).astype(np.int64)
_VALUE = np.full(256, 99, np.int64)
_VALUE[list(b"0123456789abcdef")] = _VALUE[list(b"0123456789ABCDEF")] = range(16)
_OPEN, _CLOSE, _BRACE, _END_BRACE, _PARENTHESIS, _PLUS, _MINUS, _TIMES, _COLON, _COMMA = b"[]{}(+-*:,"
# The lower case of what a word may hold, and otherwise 0.
_IN_OPERANDS = _LOWER * np.isin(_CLASS, (_LETTER, _DIGIT))
_IN_MNEMONICS = np.where(np.arange(256) == _MINUS, _MINUS, _IN_OPERANDS)
_X, _H, _SPACE = b"xh "
_ST0, _AX, _RAX, _RSI, _RDI, _RBX = map(key_of, ("st0", "ax", "rax", "rsi", "rdi", "rbx"))
_ESI, _EDI, _EBX, _AL = map(key_of, ("esi", "edi", "ebx", "al"))
_NOP, _XCHG, _MOVS, _CMPS, _MOVSD, _CMPSD = map(key_of, ("nop", "xchg", "movs", "cmps", "movsd", "cmpsd"))
_MOVD, _MOVQ, _VMOVD, _VMOVQ, _XLAT = map(key_of, ("movd", "movq", "vmovd", "vmovq", "xlat"))
_INT, _INT3, _PUSH, _MOVSX, _MOVSXD = map(key_of, ("int", "int3", "push", "movsx", "movsxd"))
_IMUL, _MOV = key_of("imul"), key_of("mov")
_MASKS, _BRACED_MASKS = (np.array([key_of(f"k{n}{end}") for n in range(8)]) for end in ("", "}"))
_STACK_REGISTERS = np.array([key_of(f"st{n}") for n in range(8)])


@step
def _look_up(table: np.ndarray, key: int) -> int:
    """The word's slot, or an empty one."""
    slot = key & SLOTS - 1
    while table[slot]["key"] != key and table[slot]["key"]:
        slot = slot + 1 & SLOTS - 1
    return slot


@step
def _word(text: np.ndarray, at: int, end: int, letters: np.ndarray) -> tuple[int, int]:
    """A word's key, and its end. In braces, the closing one is a part of it."""
    key = 0
    if text[at] == _BRACE:
        while at + 1 < end and text[at] != _END_BRACE:
            key, at = (key + _LOWER[text[at + 1]]) * MULTIPLIER, at + 1
        at += 1
    else:
        # An unsigned index spares Numba's check for a negative one.
        while at < end and letters[text[np.uint64(at)]]:
            key, at = (key + letters[text[np.uint64(at)]]) * MULTIPLIER, at + 1
    return key ^ key >> 29, at


@step
def _number(text: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """Decimal, 0x1f or 1Fh."""
    is_hex = at + 1 < end and _LOWER[text[at + 1]] == _X
    at += 2 * is_hex
    decimal = hexadecimal = 0
    while at < end and _VALUE[text[np.uint64(at)]] < 16:
        digit = _VALUE[text[np.uint64(at)]]
        decimal, hexadecimal, at = decimal * 10 + digit, hexadecimal << 4 | digit, at + 1
    if at < end and _LOWER[text[at]] == _H:
        return hexadecimal, at + 1
    return hexadecimal if is_hex else decimal, at


@step
def read_mnemonic(lexicon: Lexicon, text: np.ndarray, at: int, end: int, meaning: np.ndarray) -> int:
    """Read up to the operands, and return where they start."""
    for field in range(OPERANDS):
        meaning[field] = 0
    while at < end:
        if not _IN_OPERANDS[text[np.uint64(at)]] and text[at] != _BRACE:
            at += 1
            continue
        key, at = _word(text, at, end, _IN_MNEMONICS)
        word = lexicon.mnemonics[_look_up(lexicon.mnemonics, key)]
        meaning[MNEMONIC] = meaning[FAMILY] = ONLY_PREFIXES
        if word["role"] == words.PREFIX:
            meaning[PREFIXES] |= word["size"]
        else:
            meaning[MNEMONIC], meaning[FAMILY] = (
                (word["value"], word["family"]) if word["key"] else (key, key)
            )
            meaning[RULES], meaning[IMPLICIT], meaning[SIZE] = word["rules"], word["implicit"], word["size"]
            meaning[SPARE_OPERAND] = word["immediate"]
            break
    return at


@step
def read_operands(
    lexicon: Lexicon, text: np.ndarray, at: int, end: int, length: int, meaning: np.ndarray
) -> None:
    kind = name = number = width = wide = bit = 0  # of the operand
    term, factor, is_register, in_term = 0, 1, False, False  # of a sum in it
    segment, sign = 0, 0
    while at <= end:
        letter = text[np.uint64(at)] if at < end else _COMMA
        group = _CLASS[letter]
        if group == _BLANK:
            at += 1
        elif group == _DIGIT:
            value, at = _number(text, at, end)
            # A number that follows another with no sign between them must not pass for a product.
            factor = factor * value if sign == _TIMES or not in_term else factor * MULTIPLIER + value
            kind, in_term, sign = max(kind, IMMEDIATE), True, 0
        elif group == _LETTER or letter == _BRACE:
            key, at = _word(text, at, end, _IN_OPERANDS)
            word = lexicon.operands[_look_up(lexicon.operands, key)]
            role, value = word["role"], word["value"] if word["key"] else key
            at += at < end and text[at] == _SPACE  # saves a turn of this loop
            if role == words.SIZE:
                meaning[SIZE] = word["size"] if meaning[SIZE] in (0, word["size"]) else -1
            elif role == words.BROADCAST:
                meaning[DECORATIONS] |= 1
                meaning[COPIES] = word["size"]
            elif role == words.FAR_WORD:
                meaning[RULES] |= words.FAR
            elif role == words.SEGMENT and at < end and text[at] == _COLON:
                segment, kind, at = word["size"], MEMORY, at + 1
            elif letter == _BRACE:
                meaning[DECORATIONS] += 0 if role == words.FILLER else value << 1
            elif role != words.FILLER:
                bit = word["implicit"]
                if value == _ST0 and at + 2 < end and text[at] == _PARENTHESIS:
                    value, at = _STACK_REGISTERS[text[at + 1] & 7], at + 3
                    bit *= value == _ST0
                if role in (words.RIP, words.NO_INDEX):
                    value, number = 0, number + length * (role == words.RIP)
                if kind == MEMORY and role != words.SEGMENT and word["size"]:
                    meaning[ADDRESSING] = word["size"]
                term, is_register, in_term = term * MULTIPLIER + value, True, True
                kind, width, wide = max(kind, REGISTER), word["size"], word["wide"]
        else:
            sign, at = letter, at + 1
            if group == _COMMENT:
                letter, at = _COMMA, end + 1
            at += at < end and text[at] == _SPACE
            if letter == _OPEN:
                kind = MEMORY
            elif letter in (_PLUS, _MINUS, _CLOSE, _COMMA, _COLON):
                name += term * factor
                number += factor if in_term and not is_register else 0
                term, factor, is_register, in_term = 0, -1 if letter == _MINUS else 1, False, False
            if letter == _COMMA and kind:
                if kind == MEMORY:
                    meaning[SEGMENT] = max(meaning[SEGMENT], segment, words.NO_SEGMENT)
                _append(meaning, kind, name, number)
                last = _operand(meaning[COUNT] - 1)
                meaning[last + WIDTH], meaning[last + WIDE], meaning[last + BIT] = width, wide, bit
                kind = name = number = width = wide = bit = segment = 0


@step
def _operand(index: int) -> int:
    return OPERANDS + index * OPERAND_FIELDS


@step
def _append(meaning: np.ndarray, kind: int, name: int, number: int) -> None:
    if meaning[COUNT] == MAX_OPERANDS:  # no instruction has so many, yet the text must count
        meaning[COUNT] -= 1
        last = _operand(MAX_OPERANDS - 1)
        name += (meaning[last + NAME] + meaning[last + NUMBER]) * MULTIPLIER
    at = _operand(meaning[COUNT])
    meaning[at + TYPE], meaning[at + NAME], meaning[at + NUMBER] = kind, name, number
    meaning[at + WIDTH] = meaning[at + WIDE] = meaning[at + BIT] = 0
    meaning[COUNT] += 1


@step
def _remove(meaning: np.ndarray, index: int) -> None:
    meaning[COUNT] -= 1
    for at in range(_operand(index), _operand(meaning[COUNT])):
        meaning[at] = meaning[at + OPERAND_FIELDS]


@step
def _rename(meaning: np.ndarray, mnemonic: int) -> None:
    meaning[MNEMONIC] = meaning[FAMILY] = mnemonic
    meaning[RULES] = meaning[IMPLICIT] = 0


@step
def settle(meaning: np.ndarray, code: np.ndarray, shape: Outline, length: int) -> None:
    """Bring what was read to one form, by the rules of its mnemonic."""
    _settle_mnemonic(meaning)
    if meaning[RULES] & words.NEXT_ON_STACK and not meaning[COUNT]:
        _append(meaning, REGISTER, _STACK_REGISTERS[1], 0)
    _drop_implicit_operands(meaning)
    rules, first, second = meaning[RULES], _operand(0), _operand(1)
    implied, meaning[SPARE_OPERAND] = meaning[SPARE_OPERAND], 0
    if implied or (rules & words.SHIFT and meaning[COUNT] == 1):
        _append(meaning, IMMEDIATE, 0, implied - 1 if implied else 1)
    if rules & words.HINT and meaning[COUNT] == 2:
        meaning[SPARE_OPERAND], meaning[COUNT] = meaning[second + NAME], 1
    is_sorted = meaning[first + NAME] <= meaning[second + NAME]
    if (
        rules & words.COMMUTES
        and meaning[COUNT] == 2
        and meaning[second + TYPE] != IMMEDIATE
        and not is_sorted
    ):
        for field in range(OPERAND_FIELDS):
            meaning[first + field], meaning[second + field] = meaning[second + field], meaning[first + field]
    if meaning[COUNT]:
        _settle_registers(meaning)

    has_memory = False
    for index in range(meaning[COUNT]):
        at = _operand(index)
        if meaning[at + TYPE] == IMMEDIATE:
            meaning[at + NUMBER] = _settle_immediate(meaning, index, code, shape, length)
        elif meaning[at + TYPE] == MEMORY:
            has_memory = True
            if shape.prefixes & ADDRESS_SIZE:
                meaning[at + NUMBER] &= 0xFFFFFFFF

    is_far_encoding = shape.opcode == 0xFF and shape.modrm >> 3 & 7 in (3, 5)
    if rules & words.FAR or (rules & words.BRANCH and is_far_encoding and meaning[SIZE] != 8):
        meaning[PREFIXES] |= words.FAR_BRANCH
    meaning[PREFIXES] &= ~words.ELIDED
    if not rules & words.STRING:
        meaning[PREFIXES] &= ~(words.REPEATED | words.REPEATED_WHILE_UNEQUAL)
        meaning[ADDRESSING] *= not has_memory  # the registers' names say it
        meaning[SEGMENT] *= has_memory and not rules & words.ADDRESS_ONLY
        meaning[SIZE] *= (has_memory and not rules & words.UNSIZED) or rules & words.SIZED_BY_NAME != 0
    elif not rules & words.COMPARES and meaning[PREFIXES] & words.REPEATED_WHILE_UNEQUAL:
        meaning[PREFIXES] = meaning[PREFIXES] & ~words.REPEATED_WHILE_UNEQUAL | words.REPEATED


@step
def _settle_mnemonic(meaning: np.ndarray) -> None:
    """Some names depend on the operands."""
    mnemonic, count, first, second = meaning[MNEMONIC], meaning[COUNT], _operand(0), _operand(1)
    if count >= 2:
        has_register = meaning[first + TYPE] == REGISTER or meaning[second + TYPE] == REGISTER
        is_one_register = (
            meaning[first + NAME] == meaning[second + NAME]
            and meaning[first + TYPE] == meaning[second + TYPE]
        )
        widest = max(
            meaning[first + WIDTH] * (meaning[first + TYPE] == REGISTER),
            meaning[second + WIDTH] * (meaning[second + TYPE] == REGISTER),
        )
        if mnemonic in (_MOVS, _CMPS) and has_register:
            _rename(meaning, _MOVSD if mnemonic == _MOVS else _CMPSD)
            meaning[SIZE] = meaning[SIZE] if meaning[SIZE] > 8 else 0
        elif mnemonic in (_MOVD, _VMOVD) and widest == 8:
            _rename(meaning, _MOVQ if mnemonic == _MOVD else _VMOVQ)
        elif mnemonic == _IMUL and count == 2 and meaning[second + TYPE] == IMMEDIATE:
            _append(meaning, IMMEDIATE, 0, meaning[second + NUMBER])
            for field in range(OPERAND_FIELDS):
                meaning[second + field] = meaning[first + field]
        elif mnemonic == _MOVSXD:
            _rename(meaning, _MOVSX)
        elif mnemonic == _XCHG and is_one_register and meaning[first + NAME] in (_AX, _RAX):
            _rename(meaning, _NOP)
            meaning[COUNT] = 0
    elif mnemonic == _INT3 and count == 0:
        _rename(meaning, _INT)
        _append(meaning, IMMEDIATE, 0, 3)


@step
def _settle_registers(meaning: np.ndarray) -> None:
    """Where two names for a register have one effect, take the wider."""
    rules, first, source = meaning[RULES], _operand(0), _operand(min(meaning[COUNT] - 1, 1))
    if meaning[MNEMONIC] == _MOV and (meaning[first + BIT] | meaning[source + BIT]) & words.ANY_SEGMENT:
        rules |= words.NARROWS if meaning[first + BIT] & words.ANY_SEGMENT else words.WIDENS
    if rules & words.WIDENS and meaning[first + TYPE] == REGISTER and meaning[first + WIDTH] == 4:
        meaning[first + NAME] = meaning[first + WIDE]
    for at in range(source, _operand(meaning[COUNT] if rules & words.NARROWS else 0), OPERAND_FIELDS):
        if meaning[at + TYPE] == REGISTER and meaning[at + WIDTH] and meaning[at + WIDE]:
            meaning[at + NAME] = meaning[at + WIDE]
    if rules & words.BLOCK and meaning[source + WIDE]:
        meaning[source + NAME], meaning[source + NUMBER] = meaning[source + WIDE], 0
        meaning[source + TYPE] = REGISTER
    if rules & words.ADDRESS_IN_REGISTER and meaning[first + TYPE] == MEMORY:
        meaning[first + TYPE], meaning[ADDRESSING] = REGISTER, 0


@step
def _drop_implicit_operands(meaning: np.ndarray) -> None:
    """Only the expected ones go, so a wrong one still shows."""
    rules, index = meaning[RULES], 0
    while index < meaning[COUNT]:
        at = _operand(index)
        name, implicit = meaning[at + NAME], meaning[IMPLICIT]
        if rules & words.STACK or (rules & words.STACK_ARITHMETIC and index == 0 and meaning[COUNT] == 2):
            implicit = words.STACK_TOP
        if meaning[at + TYPE] == REGISTER:
            is_implicit = meaning[at + BIT] & implicit != 0 and not (rules & words.NARROWS and index == 0)
            for mask in range(8 if rules & words.GATHERS else 0):
                if name == _MASKS[mask]:
                    is_implicit = True
                    meaning[DECORATIONS] += _BRACED_MASKS[mask] << 1 if mask else 0
            if is_implicit and rules & words.STRING and meaning[at + WIDE] == _RAX:
                meaning[SIZE] = meaning[at + WIDTH] if meaning[SIZE] in (0, meaning[at + WIDTH]) else -1
        elif meaning[at + TYPE] != MEMORY or meaning[at + NUMBER]:
            is_implicit = False
        elif meaning[MNEMONIC] == _XLAT:
            is_implicit = name in (_RBX, _EBX) or name - _AL in (_RBX, _EBX)
        else:
            is_implicit = rules & words.STRING != 0 and name in (_RSI, _RDI, _ESI, _EDI)
        if is_implicit:
            _remove(meaning, index)
            rules &= ~words.STACK_ARITHMETIC
        else:
            index += 1


@step
def _settle_immediate(meaning: np.ndarray, index: int, code: np.ndarray, shape: Outline, length: int) -> int:
    rules, number, size = meaning[RULES], int(meaning[_operand(index) + NUMBER]), 1
    is_16_bits = shape.prefixes & (OPERAND_SIZE | REX_W) == OPERAND_SIZE
    if rules & words.RELATIVE:
        size, displacement = min(length - shape.after_opcode, 4), 0
        if size <= 0 or length > 15:
            return number
        size -= size == 3  # xbegin has a byte more
        for at in range(length - size, length):
            displacement |= whole(code[at]) << 8 * (at - length + size)
        displacement -= displacement >> 8 * size - 1 << 8 * size
        if number in (displacement, displacement & (1 << 8 * size) - 1) and (
            number == displacement or size == 2
        ):
            number = displacement + length
        return number & 0xFFFF if size == 2 else number
    if meaning[MNEMONIC] == _PUSH:
        size = 2 if is_16_bits else 8
    elif rules & words.WIDE_IMMEDIATE:
        size = meaning[_operand(0) + WIDTH] if meaning[_operand(0) + TYPE] == REGISTER else meaning[SIZE]
    elif rules & words.WORD_IMMEDIATE and index == 0:
        size = 2
    elif number < -128:
        size = 4
    # Signed or not, a number is its bits at the operand's width.
    return number & (1 << 8 * size) - 1 if 0 < size < 8 and -(1 << 8 * size - 1) <= number < 0 else number
