"""What x86-64 instructions read and write, and the conditions that they test."""

import numpy as np
from iced_x86 import (
    ConditionCode,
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
from winze.binary.steps import (
    ACCESS,
    FIXED,
    THREAD,
    Address,
    Memory,
    Number,
    Operand,
    Operation,
    Relation,
    Step,
    Writes,
)
from winze.binary.x86_64.decode import decode_one
from winze.binary.x86_64.shapes import shapes

RESULT, STACK, FRAME, _FIRST_VECTOR, _OTHER_REGISTER = 0, 4, 5, 16, 63
ARGUMENTS = (7, 6, 2, 1, 8, 9)
# Code reads any other register after a call only if the compiler knows that the callee leaves it alone.
_CHANGED_BY_CALL = 1 << RESULT | 1 << _FIRST_VECTOR

_COPIES = "MOV MOVZX MOVSX MOVSXD MOVD MOVQ MOVSS MOVSD MOVAPS MOVUPS MOVAPD MOVUPD MOVDQA MOVDQU"
_NAMES = {
    Operation.COPY: _COPIES + "".join(f" V{name}" for name in _COPIES.split()[4:]),
    Operation.ADD: "ADD SUB INC DEC",
    Operation.AND: "AND PAND PMOVMSKB",
    Operation.OR: "OR POR",
    Operation.XOR: "XOR PXOR XORPS XORPD VPXOR VXORPS PCMPEQB",
    Operation.COMPARE: "CMP TEST BT UCOMISS UCOMISD COMISS COMISD",
    Operation.CONDITION: " ".join(name for name in vars(Mnemonic) if name.startswith("SET")),
    Operation.CHOOSE: " ".join(name for name in vars(Mnemonic) if name.startswith("CMOV")),
}
_OPERATIONS = {getattr(Mnemonic, name): each for each, names in _NAMES.items() for name in names.split()}
_WIDENING = (Mnemonic.CDQE, Mnemonic.CWDE)
_WRITTEN = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_RELATIONS = {
    ConditionCode.E: Relation("=="),
    ConditionCode.NE: Relation("!="),
    ConditionCode.B: Relation("<"),
    ConditionCode.AE: Relation(">="),
    ConditionCode.BE: Relation("<="),
    ConditionCode.A: Relation(">"),
    ConditionCode.S: Relation("<", signed=True),
    ConditionCode.NS: Relation(">=", signed=True),
    ConditionCode.L: Relation("<", signed=True),
    ConditionCode.GE: Relation(">=", signed=True),
    ConditionCode.LE: Relation("<=", signed=True),
    ConditionCode.G: Relation(">", signed=True),
}
_FACTORY = InstructionInfoFactory()


def relation(code: bytes) -> Relation | None:
    """What must hold between a compare's operands for this instruction to jump, set or move."""
    return _RELATIONS.get(decode_one(code).condition_code)


def is_sanitizer_trap(code: bytes) -> bool:
    return decode_one(code).mnemonic == Mnemonic.UD1


def step(code: bytes, address: int) -> Step:
    instruction = Decoder(64, code, ip=address).decode()
    mnemonic, info = instruction.mnemonic, _FACTORY.info(instruction)
    operation = _OPERATIONS.get(mnemonic, Operation.OTHER)
    if mnemonic in (Mnemonic.NOP, *_WIDENING):
        return Step(Operation.OTHER, ())
    operands = [_operand(instruction, number) for number in range(instruction.op_count)]
    if instruction.flow_control in (FlowControl.CALL, FlowControl.INDIRECT_CALL):
        return Step(Operation.OTHER, tuple(operands), _CHANGED_BY_CALL)
    written = {_number(used.register) for used in info.used_registers() if used.access in _WRITTEN}
    registers = sum(1 << each for each in written)
    first = operands[0] if operands else None
    store = first if isinstance(first, Memory) and info.op0_access in _WRITTEN else None

    if mnemonic == Mnemonic.LEA and isinstance(memory := operands[1], Memory):
        if memory.indexed:
            parts = (instruction.memory_base, instruction.memory_index)
            return Step(Operation.ADD, tuple(_number(part) for part in parts if part), registers)
        return Step(Operation.COPY, (Address(memory),), registers)
    if operation == Operation.XOR and operands[-1] == operands[-2] and mnemonic != Mnemonic.PCMPEQB:
        return Step(Operation.COPY, (Number(0),), registers)
    if mnemonic in (Mnemonic.SBB, Mnemonic.ADC) and operands[1] in (first, Number(0), Number(-1)):
        return Step(Operation.CONDITION, () if operands[1] == first else (operands[0],), registers, store)
    if mnemonic == Mnemonic.SUB and isinstance(operands[1], Number):
        operands[1] = Number(-operands[1].value)
    if operation in (Operation.COPY, Operation.CONDITION) or (operands and info.op0_access == OpAccess.WRITE):
        operands = operands[1:]
    return Step(operation, tuple(operands), registers, store)


def _operand(instruction: Instruction, number: int) -> Operand:
    kind = instruction.op_kind(number)
    if kind == OpKind.REGISTER:
        return _number(instruction.op_register(number))
    if OpKind.IMMEDIATE8 <= kind <= OpKind.IMMEDIATE32TO64:
        return Number(_signed(instruction.immediate(number)))
    size, indexed = MemorySizeExt.size(instruction.memory_size), bool(instruction.memory_index)
    if kind != OpKind.MEMORY:
        return Memory(_OTHER_REGISTER, 0, size, indexed=True)
    offset = _signed(instruction.memory_displacement)
    if instruction.segment_prefix == Register.FS:
        return Memory(THREAD, offset, size, indexed or bool(instruction.memory_base))
    if instruction.is_ip_rel_memory_operand or not instruction.memory_base:
        return Memory(FIXED, offset, size, indexed)
    return Memory(_number(instruction.memory_base), offset, size, indexed)


def _number(register: int) -> int:
    whole = RegisterExt.full_register(register)  # type: ignore[arg-type]
    if Register.RAX <= whole <= Register.R15:
        return whole - Register.RAX
    return (
        _FIRST_VECTOR + whole - Register.ZMM0 if Register.ZMM0 <= whole <= Register.ZMM31 else _OTHER_REGISTER
    )


def _signed(number: int) -> int:
    return number - (number >> 63 << 64)


def index_writes(found: CodeMap) -> Writes:
    code = found.instructions
    distinct, shape = shapes(found, np.arange(len(code)))
    steps = [step(each, 0) for each in distinct]

    def accesses(by_shape: list[Memory | None]) -> np.ndarray:
        plain = np.array([each is not None and not each.indexed for each in by_shape], bool)
        rows = np.flatnonzero(plain[shape])
        table = np.array([(0, *(each or (0, 0, 0))[:3]) for each in by_shape], ACCESS)[shape[rows]]
        table["row"] = rows
        table["offset"] = np.where(code.reference[rows], code.reference[rows], table["offset"])
        return table

    sets_frame = [each == Step(Operation.COPY, (STACK,), 1 << FRAME) for each in steps]
    return Writes(
        np.array([each.registers for each in steps], np.uint64)[shape],
        accesses([each.store for each in steps]),
        accesses([_computed_address(each) for each in steps]),
        np.flatnonzero(np.array(sets_frame, bool)[shape]),
    )


def _computed_address(step: Step) -> Memory | None:
    if step.operation == Operation.COPY and step.reads == (STACK,) and step.registers != 1 << FRAME:
        return Memory(STACK, 0, 0)
    return step.reads[0].of if step.reads and isinstance(step.reads[0], Address) else None
