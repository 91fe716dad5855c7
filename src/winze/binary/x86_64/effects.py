"""The effects of x86-64 instructions, and the idioms that show non-local control flow."""

from collections.abc import Iterator

import numpy as np
from iced_x86 import (
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from winze.binary.codemap import CodeMap
from winze.binary.effects import ADDRESS, CHANGE, EITHER, LOAD, NUMBER, OFFSET, STORE, USE, Convention, Effect
from winze.binary.instructions import Indexes

_RAX, _RCX, _RDX, _RBX, _RSP, _RBP, _RSI, _RDI, _R8, _R9, _R10, _R11 = range(12)
_SCRATCH, _UNKNOWN = 16, 17
CONVENTION = Convention(
    register_count=18,
    stack=_RSP,
    frame=_RBP,
    scratch=_SCRATCH,
    unknown=_UNKNOWN,
    arguments=(_RDI, _RSI, _RDX, _RCX, _R8, _R9),
    result=_RAX,
    return_address_size=8,
    changed_by_call=(_RAX, _RCX, _RDX, _RSI, _RDI, _R8, _R9, _R10, _R11),
    system_call=(_RAX, _RDI, _RSI, _RDX, _R10, _R8, _R9),
    changed_by_system_call=(_RAX, _RCX, _R11),
)

GENERAL = {
    register: RegisterExt.full_register(register) - Register.RAX
    for name, register in vars(Register).items()
    if name.isupper() and RegisterExt.is_gpr(register)
}
_WIDE = set(range(Register.EAX, Register.R15 + 1))  # writing one replaces the whole register
_MOVES = (Mnemonic.MOV, Mnemonic.MOVSXD)
_CONDITIONAL_MOVES = {number for name, number in vars(Mnemonic).items() if name.startswith("CMOV")}
_IMMEDIATES = {number for name, number in vars(OpKind).items() if name.startswith("IMMEDIATE")}
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_INDIRECT = (FlowControl.INDIRECT_CALL, FlowControl.INDIRECT_BRANCH)
_LONGEST_STORE = 1 << 12  # stands in for the size of xsave's area
_FACTORY = InstructionInfoFactory()

# Only an instruction with a PC-relative operand means something else at another address.
_known: dict[bytes, tuple[Effect, ...]] = {}


def effects(code: bytes, address: int) -> tuple[Effect, ...]:
    """Calls, returns and system calls are left to the caller, apart from finding an indirect target."""
    found = _known.get(code)
    if found is None:
        instruction = Decoder(64, code, ip=address).decode()
        found = tuple(_translate(instruction))
        if not instruction.is_ip_rel_memory_operand:
            _known[code] = found
    return found


def _translate(instruction: Instruction) -> Iterator[Effect]:
    mnemonic, flow = instruction.mnemonic, instruction.flow_control
    first = instruction.op0_register if instruction.op0_kind == OpKind.REGISTER else Register.NONE
    register = GENERAL[first] if first in _WIDE else None
    if flow in _INDIRECT:
        yield from read_operand(instruction, 0, _SCRATCH)
    elif flow in (FlowControl.CALL, FlowControl.RETURN) or mnemonic in (Mnemonic.NOP, Mnemonic.CDQE):
        return
    elif mnemonic in _MOVES and register is not None:
        yield from read_operand(instruction, 1, register)
    elif mnemonic == Mnemonic.MOV and instruction.op0_kind == OpKind.MEMORY:
        yield from read_operand(instruction, 1, _SCRATCH)
        if not instruction.is_ip_rel_memory_operand:
            yield from _at_memory(instruction, STORE, _SCRATCH)
    elif mnemonic == Mnemonic.LEA and register is not None:
        yield from _at_memory(instruction, OFFSET, register)
    elif mnemonic in _CONDITIONAL_MOVES and register is not None:
        yield from read_operand(instruction, 1, _SCRATCH)
        yield Effect(EITHER, register, _SCRATCH)
    elif mnemonic == Mnemonic.XOR and register is not None and first == instruction.op1_register:
        yield Effect(NUMBER, register)
    elif mnemonic in (Mnemonic.ADD, Mnemonic.SUB) and register is not None and _is_immediate(instruction, 1):
        sign = 1 if mnemonic == Mnemonic.ADD else -1
        yield Effect(OFFSET, register, register, sign * _signed(instruction.immediate(1)))
    elif mnemonic == Mnemonic.PUSH and instruction.stack_pointer_increment == -8:
        yield from read_operand(instruction, 0, _SCRATCH)
        yield from (Effect(OFFSET, _RSP, _RSP, -8), Effect(STORE, _SCRATCH, _RSP, 0, 8))
    elif mnemonic == Mnemonic.LEAVE:
        yield from (Effect(OFFSET, _RSP, _RBP, 8), Effect(CHANGE, _RBP))
    elif mnemonic == Mnemonic.POP and register not in (None, _RSP):
        yield from (Effect(LOAD, GENERAL[first], _RSP, 0, 8), Effect(OFFSET, _RSP, _RSP, 8))
    else:
        yield from _anything_else(instruction)


def read_operand(instruction: Instruction, operand: int, into: int) -> Iterator[Effect]:
    if _is_immediate(instruction, operand):
        number = _signed(instruction.immediate(operand))
        fits = -(1 << 31) <= number < 1 << 32
        yield Effect(NUMBER, into, number=number & 0xFFFFFFFF) if fits else Effect(CHANGE, into)
    elif instruction.op_kind(operand) == OpKind.MEMORY:
        yield from _at_memory(instruction, LOAD, into)
    else:
        source = instruction.op_register(operand)
        yield Effect(OFFSET, into, GENERAL[source] if source in _WIDE else _UNKNOWN)


def _at_memory(instruction: Instruction, kind: int, register: int) -> Iterator[Effect]:
    base, offset = GENERAL.get(instruction.memory_base, _UNKNOWN), _signed(instruction.memory_displacement)
    size = MemorySizeExt.size(instruction.memory_size)
    if instruction.is_ip_rel_memory_operand:
        yield Effect(ADDRESS, register, number=instruction.ip_rel_memory_address)
        base, offset = register, 0
    elif instruction.memory_index or instruction.memory_segment in (Register.FS, Register.GS):
        yield Effect(USE, source=base, number=offset)
        yield Effect(USE, source=GENERAL.get(instruction.memory_index, _UNKNOWN))
        yield Effect(CHANGE, _SCRATCH if kind == STORE else register)
        return
    yield Effect(kind, register, base, offset, size)


def _anything_else(instruction: Instruction) -> Iterator[Effect]:
    info = _FACTORY.info(instruction)
    for operand in range(instruction.op_count):
        register = GENERAL.get(instruction.op_register(operand))
        # Aligning the stack pointer, or making room below it, hands out no address.
        if register is not None and (operand, register) != (0, _RSP):
            yield Effect(USE, source=register)
    for memory in info.used_memory():
        base = GENERAL.get(memory.base, _UNKNOWN)
        if memory.index:
            yield Effect(USE, source=base, number=memory.displacement_i64)
        elif memory.access in _WRITES and base != _UNKNOWN:
            size = MemorySizeExt.size(memory.memory_size) or _LONGEST_STORE
            yield Effect(STORE, _UNKNOWN, base, memory.displacement_i64, size)
    for used in info.used_registers():
        if used.access in _WRITES and used.register in GENERAL:
            yield Effect(CHANGE, GENERAL[used.register])


def _is_immediate(instruction: Instruction, operand: int) -> bool:
    return instruction.op_kind(operand) in _IMMEDIATES


def _signed(number: int) -> int:
    return number - (1 << 64) if number >> 63 else number


def stack_switches(found: CodeMap) -> Indexes:
    """Instructions that load the stack pointer from memory or a register other than the frame pointer."""
    code = found.instructions
    padded, at = np.append(found.content, np.zeros(4, np.uint8)), code.address - code.address[0]
    prefix, opcode, operands = padded[at], padded[at + 1], padded[at + 2]
    loads = (prefix & 0xFC == 0x48) & (opcode == 0x8B) & (operands & 0x38 == 0x20) & (operands != 0xE5)
    copies = (prefix & 0xFB == 0x48) & (opcode == 0x89) & (operands & 0xC7 == 0xC4)
    from_frame = (prefix == 0x48) & (operands == 0xEC)
    # What a function takes from the top of its stack is its own stack pointer, from before it aligned that.
    from_top = (prefix == 0x48) & (operands & 0xC7 != 0xC4) & (operands & 7 == 4) & (padded[at + 3] == 0x24)
    return np.flatnonzero((loads & ~from_top) | (copies & ~from_frame))


def adds_registers(code: bytes) -> bool:
    """This is how a switch turns an entry of its table into an address."""
    instruction = Decoder(64, code).decode()
    return instruction.mnemonic == Mnemonic.ADD and instruction.op1_kind == OpKind.REGISTER


def fixed_addresses(found: CodeMap) -> Indexes:
    """For code with fixed addresses: the number that ends each instruction, as push and movabs have it."""
    code = found.instructions
    at = (code.end - code.address[0] - np.where(code.size == 10, 8, 4)).clip(min=0)
    number = sum(found.content[at + byte].astype(np.int64) << 8 * byte for byte in range(4))
    return np.where((code.size > 4) & (code.target == 0) & (code.reference == 0), number, 0)


def taken_addresses(found: CodeMap) -> Indexes:
    """The addresses that position-independent code computes with lea, rather than reads or writes at."""
    code = found.instructions
    rows = np.flatnonzero(code.reference)
    opcodes = found.content[code.address[rows] - code.address[0] + 1]
    return np.asarray(code.reference[rows[opcodes == 0x8D]])
