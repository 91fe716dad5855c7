"""Sort the decoders of each cohort into camps that agree, and name the symptom."""

import numpy as np

from winze.diff.answers import SIZE_AT, Answers
from winze.diff.cohorts import CRASH, SUCCESS
from winze.diff.verdicts import (
    ADDRESS,
    AGREED,
    CONTENT,
    CRASHED,
    DECORATION,
    IMMEDIATE,
    LENGTH,
    MNEMONIC,
    PREFIX,
    REGISTER,
    SAME,
    SEGMENT,
    SIZE,
    VALIDITY,
    VERDICT,
)
from winze.diff.x86 import reading as read
from winze.diff.x86 import spellings as words
from winze.diff.x86.encoding import EVEX, Outline, outline
from winze.diff.x86.spellings import MULTIPLIER, Lexicon, key_of
from winze.fuzz.kernels import kernel, step, whole

_WAIT, _WAIT_OPCODE = key_of("wait"), 0x9B
_ABSTAINS = _ANY_OPTIONS = -1


def judge(answers: Answers, thorough: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """See `judge_cohorts`."""
    width, count = answers.statuses.shape
    verdicts, camps = np.zeros(count, VERDICT), np.zeros((count, width), np.int8)
    meanings, notes = np.zeros((width, read.MEANING_FIELDS), np.int64), np.zeros((2, width), np.int64)
    _judge(words.lexicon(), answers, thorough, meanings, notes[0], notes[1], verdicts, camps)
    return verdicts, camps


@kernel
def _judge(
    lexicon: Lexicon,
    answers: Answers,
    thorough: bool,
    meanings: np.ndarray,
    lengths: np.ndarray,
    starts: np.ndarray,
    verdicts: np.ndarray,
    all_camps: np.ndarray,
) -> None:
    width, text, bounds = len(meanings), answers.text, answers.bounds
    for row in range(len(verdicts)):
        verdict, camps, code = verdicts[row], all_camps[row], answers.codes[row]
        crashes = successes = longest = 0
        for who in range(width):
            crashes += answers.statuses[who, row] == CRASH
            successes += answers.statuses[who, row] == SUCCESS
            longest = max(longest, answers.lengths[who, row])
        if not crashes and not successes:
            continue
        shape = outline(code)
        kind = CRASHED if crashes else VALIDITY if successes < width else AGREED

        common, is_named = 0, False
        for who in range(width):
            lengths[who] = _ABSTAINS
            meanings[who, read.RULES] = meanings[who, read.FAMILY] = 0
            # Where some reject the code, one name for the instruction is enough.
            if answers.statuses[who, row] == SUCCESS and (thorough or successes == width or not is_named):
                starts[who] = read.read_mnemonic(
                    lexicon, text, bounds[who, row], bounds[who, row + 1], meanings[who]
                )
                lengths[who] = _length(meanings[who], shape, answers.lengths[who, row])
                if shape.opcode == _WAIT_OPCODE and meanings[who, read.MNEMONIC] == _WAIT:
                    starts[who] = bounds[who, row + 1]
                is_named |= meanings[who, read.FAMILY] != read.ONLY_PREFIXES
                if lengths[who] != _ABSTAINS:
                    kind = LENGTH if kind == AGREED and common and common != lengths[who] else kind
                    common = lengths[who]

        aspect = instruction = rules = 0
        for who in range(width):
            status, meaning, camp = answers.statuses[who, row], meanings[who], who
            reads_all = status == SUCCESS and (thorough or kind in (AGREED, CONTENT))
            if reads_all and lengths[who] != _ABSTAINS:
                read.read_operands(lexicon, text, starts[who], bounds[who, row + 1], lengths[who], meaning)
                read.settle(meaning, code, shape, lengths[who])
            for other in range(who):
                if camps[other] != other:
                    continue
                theirs = answers.statuses[other, row]
                if kind == CRASHED and not thorough:
                    agrees = (status == CRASH) == (theirs == CRASH)
                elif status != SUCCESS or theirs != SUCCESS:
                    agrees = SUCCESS not in (status, theirs) and (status == CRASH) == (theirs == CRASH)
                elif (kind == VALIDITY and not thorough) or lengths[who] == _ABSTAINS:
                    agrees = True
                elif lengths[other] == _ABSTAINS:  # it takes on the answer of the first to give one
                    agrees, lengths[other] = True, lengths[who]
                    for field in range(read.MEANING_FIELDS):
                        meanings[other, field] = meaning[field]
                elif lengths[who] != lengths[other] or not reads_all:
                    agrees = lengths[who] == lengths[other]
                else:
                    difference = _merge(meanings[other], meaning)
                    agrees, aspect = difference == SAME, aspect or difference
                if agrees:
                    camp = other
                    break
            camps[who] = camp
            if status == SUCCESS:
                rules |= meaning[read.RULES]
                if not instruction and meaning[read.FAMILY] != read.ONLY_PREFIXES:
                    instruction = meaning[read.FAMILY]

        if kind == AGREED and aspect:
            kind = CONTENT
        elif kind != AGREED:
            aspect = SAME
        if kind == CRASHED:
            instruction = shape.opcode
        sides = 0
        for who in range(width):
            status = answers.statuses[who, row]
            sides = (
                sides + 4 * camps[who] + (status == SUCCESS and camps[who] == who and kind != CRASHED)
            ) * MULTIPLIER
            if status == CRASH:  # a hang has words, and a crash has none
                sides += 1 + (bounds[who, row + 1] > bounds[who, row])
        verdict["kind"], verdict["aspect"], verdict["decoded"] = kind, aspect, successes == width
        verdict["flow"] = rules & words.BRANCH != 0 and kind != AGREED and aspect != PREFIX
        verdict["lone"] = thorough and _has_lone_dissenter(camps)
        verdict["sides"] = sides
        stem = (((sides + kind) * MULTIPLIER + aspect) * MULTIPLIER + instruction) * MULTIPLIER + (
            shape.opcode >> 8
        )
        # A prefix before EVEX is nearly always the cause itself, whatever the options.
        detail = _ANY_OPTIONS if shape.prefix_count and shape.opcode >> 8 == EVEX else _top_bit(shape.options)
        verdict["stem"], verdict["options"] = stem, shape.options
        verdict["symptom"] = (stem * MULTIPLIER + detail) << 1 | 1
        verdict["prefixes"], verdict["prefix_count"] = shape.prefixes, shape.prefix_count
        verdict["opcode"], verdict["modrm"] = shape.opcode, shape.modrm
        verdict["longest"] = min(longest, code[SIZE_AT]) if longest > shape.prefix_count else code[SIZE_AT]
        verdict["bulk"] = _bulk(code, shape)


@step
def _length(meaning: np.ndarray, shape: Outline, length: int) -> int:
    """Two habits of listing give another length for the same reading of the bytes."""
    # LLVM lists a lock or its elision on a line of its own, and goes on with the instruction.
    if meaning[read.MNEMONIC] == read.ONLY_PREFIXES and length <= shape.prefix_count:
        if meaning[read.PREFIXES] & (words.LOCKED | words.ELIDED):
            return _ABSTAINS
    # objdump lists wait and the x87 instruction after it as one.
    elif shape.opcode == _WAIT_OPCODE and length > shape.after_opcode and shape.modrm >> 3 == 0xD8 >> 3:
        for field in range(read.OPERANDS):
            meaning[field] = 0
        meaning[read.MNEMONIC] = meaning[read.FAMILY] = _WAIT
        return shape.after_opcode
    return whole(length)


@step
def _merge(camp: np.ndarray, meaning: np.ndarray) -> int:
    """Name what differs. If nothing does, the camp learns what only the newcomer says."""
    if camp[read.MNEMONIC] != meaning[read.MNEMONIC] or camp[read.MNEMONIC] == read.NOTHING:
        return MNEMONIC
    if camp[read.COUNT] != meaning[read.COUNT]:
        return REGISTER
    for at in range(
        read.OPERANDS, read.OPERANDS + camp[read.COUNT] * read.OPERAND_FIELDS, read.OPERAND_FIELDS
    ):
        for field in (read.TYPE, read.NAME, read.NUMBER):
            if camp[at + field] != meaning[at + field]:
                return (SAME, REGISTER, IMMEDIATE, ADDRESS)[
                    whole(max(camp[at + read.TYPE], meaning[at + read.TYPE]))
                ]
    for field, aspect in (
        (read.SPARE_OPERAND, REGISTER),
        (read.ADDRESSING, ADDRESS),
        (read.SIZE, SIZE),
        (read.SEGMENT, SEGMENT),
        (read.COPIES, DECORATION),
    ):
        if camp[field] and meaning[field] and camp[field] != meaning[field]:
            return aspect
    if camp[read.DECORATIONS] != meaning[read.DECORATIONS]:
        return DECORATION
    if camp[read.PREFIXES] != meaning[read.PREFIXES]:
        return PREFIX
    for field in range(read.SIZE, read.FAMILY):
        camp[field] = camp[field] or meaning[field]
    return SAME


@step
def _top_bit(bits: int) -> int:
    while bits & bits - 1:
        bits &= bits - 1
    return bits


@step
def _has_lone_dissenter(camps: np.ndarray) -> bool:
    with_first = with_second = 0
    for camp in camps:
        with_first += camp == 0
        with_second += camp == 1
    return len(camps) >= 3 and len(camps) - 1 in (with_first, with_second)


@step
def _bulk(code: np.ndarray, shape: Outline) -> int:
    """Prefixes count most, since those that are left in the best example are the ones that matter."""
    nonzero = 0
    for at in range(SIZE_AT):
        nonzero += code[at] != 0
    return whole(shape.prefix_count << 24 | shape.options << 9 | whole(code[SIZE_AT]) << 5 | nonzero)
