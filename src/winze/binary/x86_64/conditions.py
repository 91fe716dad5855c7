"""Which way a branch or a switch goes, when its operands are known."""

import operator
from collections.abc import Callable
from typing import NamedTuple

from iced_x86 import Code, Decoder, MemorySizeExt, Mnemonic, OpKind, RegisterExt

from winze.binary.effects import Effect
from winze.binary.x86_64.effects import CONVENTION, GENERAL, read_operand

_SIGN = 1 << 31
_UNSIGNED: dict[int, Callable[[int, int], bool]] = {
    Mnemonic.JE: operator.eq,
    Mnemonic.JNE: operator.ne,
    Mnemonic.JA: operator.gt,
    Mnemonic.JAE: operator.ge,
    Mnemonic.JB: operator.lt,
    Mnemonic.JBE: operator.le,
}
_SIGNED: dict[int, Callable[[int, int], bool]] = {
    Mnemonic.JG: operator.gt,
    Mnemonic.JGE: operator.ge,
    Mnemonic.JL: operator.lt,
    Mnemonic.JLE: operator.le,
}
_BY_SIGN: dict[int, Callable[[int, int], bool]] = {Mnemonic.JS: operator.lt, Mnemonic.JNS: operator.ge}


class Comparison(NamedTuple):
    """The effects put each side into the scratch register. With no right side, that is zero."""

    left: list[Effect]
    right: list[Effect]
    is_wide: bool

    def takes(self, branch: bytes, left: int, right: int) -> bool | None:
        """From the low 32 bits of each side, which tell all only of a number that is not negative."""
        if self.is_wide and (left | right) & _SIGN:
            return None
        mnemonic = Decoder(64, branch).decode().mnemonic
        if mnemonic in _UNSIGNED:
            return _UNSIGNED[mnemonic](left, right)
        test = _SIGNED.get(mnemonic) or (None if self.right else _BY_SIGN.get(mnemonic))
        return test(left ^ _SIGN, right ^ _SIGN) if test else None


def comparison(code: bytes) -> Comparison | None:
    instruction = Decoder(64, code).decode()
    in_register = instruction.op0_kind == OpKind.REGISTER
    size = (
        RegisterExt.size(instruction.op0_register)
        if in_register
        else MemorySizeExt.size(instruction.memory_size)
    )
    with_itself = in_register and instruction.op0_register == instruction.op1_register
    if size < 4 or not (
        instruction.mnemonic == Mnemonic.CMP or (instruction.mnemonic == Mnemonic.TEST and with_itself)
    ):
        return None
    left, right = (list(read_operand(instruction, operand, CONVENTION.scratch)) for operand in range(2))
    return Comparison(left, right if instruction.mnemonic == Mnemonic.CMP else [], size == 8)


def switch_registers(code: bytes) -> tuple[int, int] | None:
    """For the three instructions of a switch: the registers that hold the table and the index."""
    read, add, jump = Decoder(64, code)
    table, index, entry = read.memory_base, read.memory_index, read.op0_register
    reads_entry = (
        read.code == Code.MOVSXD_R64_RM32 and read.memory_index_scale == 4 and not read.memory_displacement
    )
    adds_table = add.mnemonic == Mnemonic.ADD and (add.op0_register, add.op1_register) == (entry, table)
    if reads_entry and adds_table and jump.op0_register == entry not in (table, index) and table in GENERAL:
        return GENERAL[table], GENERAL[index]
    return None
