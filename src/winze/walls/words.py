"""A short memcmp that the compiler has spelled out: words XORed with constants, and the results ORed."""

from collections.abc import Iterator

from winze.binary.steps import FIXED, Memory, Number, Operand, Operation
from winze.walls.code import Module
from winze.walls.definitions import Definitions

_MAX_DEPTH, _MAX_TEXT = 8, 128


def compared_text(module: Module, definitions: Definitions, row: int) -> bytes:
    """The constant that the instruction's result is a difference from, or nothing."""

    def resolved(at: int, operand: Operand) -> tuple[int, Operand]:
        """Past copies. A register comes with the row that computes it, or -1."""
        for _ in range(_MAX_DEPTH):
            if not isinstance(operand, int):
                break
            if len(rows := definitions.of(at, operand)) != 1 or (at := rows[0].row) < 0:
                return -1, operand
            if module.step(at).operation != Operation.COPY:
                break
            operand = module.step(at).reads[0]
        return at, operand

    def words(at: int, depth: int) -> Iterator[tuple[Memory, bytes] | None]:
        step = module.step(at)
        parts = [resolved(at, each) for each in dict.fromkeys(step.reads)]
        if step.operation == Operation.XOR:
            yield _word(module, [operand for _, operand in parts])
        elif step.operation in (Operation.OR, Operation.AND, Operation.COMPARE) and depth:
            for earlier, operand in parts:
                if isinstance(operand, int) and earlier >= 0:
                    yield from words(earlier, depth - 1)
                elif not (step.operation == Operation.COMPARE and isinstance(operand, Number)):
                    yield None
        else:
            yield None

    found = list(words(row, _MAX_DEPTH))
    pieces = sorted((word[0].offset, word[1]) for word in found if word)
    if not pieces or None in found or (len(pieces) == 1 and len(pieces[0][1]) <= 8):
        return b""
    text = b""
    for offset, piece in pieces:
        if offset - pieces[0][0] > min(len(text), _MAX_TEXT):
            return b""
        text = text[: offset - pieces[0][0]] + piece
    return text


def _word(module: Module, operands: list[Operand]) -> tuple[Memory, bytes] | None:
    for read, constant in (operands, operands[::-1]) if len(operands) == 2 else ():
        if isinstance(read, Memory) and isinstance(constant, Number):
            return read, (constant.value % 256**read.size).to_bytes(read.size, "little")
        if isinstance(read, Memory) and isinstance(constant, Memory) and constant.base == FIXED != read.base:
            content = bytes(module.elf.read(constant.offset, read.size))
            return (read, content) if len(content) == read.size else None
    return None
