"""Registers that a probe may overwrite, since the program does so before it reads them again."""

import numpy as np
from iced_x86 import FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, Register, RegisterExt

from winze.binary.codemap import CodeMap
from winze.binary.instructions import Flow, Indexes, Mask
from winze.binary.x86_64.decode import decode_one
from winze.binary.x86_64.shapes import shapes

# No unwinder restores these, so an exception cannot lead to a reader either.
SCRATCH = (
    *(Register.RAX, Register.RCX, Register.RDX, Register.RSI),
    *(Register.RDI, Register.R8, Register.R9, Register.R10),
)
_BITS = {register: 1 << number for number, register in enumerate(SCRATCH)}
_ALL = 255
_LOOKAHEAD = 12  # instructions
# Given a zero, some processors leave these instructions' destination as it was.
_MAY_KEEP = (Mnemonic.BSF, Mnemonic.BSR, Mnemonic.TZCNT, Mnemonic.LZCNT)


def spare_registers(found: CodeMap, moved: Mask) -> Indexes:
    """By row: the index in SCRATCH of a register that is free just before it, or -1."""
    code = found.instructions
    rows = np.flatnonzero(moved & code.flows(Flow.NEXT, Flow.PADDING, Flow.BRANCH, Flow.JUMP, Flow.CALL))
    distinct, shape = shapes(found, rows)
    factory = InstructionInfoFactory()
    reads, writes = np.array([_use(factory, each) for each in distinct], np.uint8).reshape(-1, 2)[shape].T
    jumps = code.target[rows] != 0
    one_way = np.where(jumps, code.target_row[rows], rows + 1)
    other_way = np.where(jumps & (code.flow[rows] != Flow.BRANCH), one_way, rows + 1)
    # Row -1 and the row past the end both land on an extra row, where nothing is free.
    free = np.zeros(len(code) + 1, np.uint8)
    for _ in range(_LOOKAHEAD):
        free[rows] = (writes | free[one_way] & free[other_way]) & ~reads
    return np.asarray(np.array([bits.bit_length() - 1 for bits in range(_ALL + 1)])[free[:-1]])


def _use(factory: InstructionInfoFactory, code: bytes) -> tuple[int, int]:
    """The registers whose value an instruction needs, and those that it replaces whole."""
    instruction = decode_one(code)
    if instruction.flow_control == FlowControl.INTERRUPT or instruction.mnemonic in _MAY_KEEP:
        return _ALL, 0
    reads = writes = 0
    for used in factory.info(instruction).used_registers():
        if used.access == OpAccess.WRITE and used.register in _BITS:
            writes |= _BITS[used.register]
        else:
            reads |= _BITS.get(RegisterExt.full_register(used.register), 0)
    return reads, writes
