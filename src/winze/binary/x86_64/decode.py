"""Turn x86-64 code into instruction columns."""

import re
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic, OpKind, RflagsBits

from winze.binary.instructions import FlagUse, Flow, Indexes, Instructions

if TYPE_CHECKING:
    from winze.binary.elf import Elf  # its library is slow to import

# Decoded objects take far more memory than their columns, so they are converted in chunks.
_CHUNK = 1 << 14

_FLOWS = {
    FlowControl.NEXT: Flow.NEXT,
    FlowControl.CALL: Flow.CALL,
    FlowControl.INDIRECT_CALL: Flow.INDIRECT_CALL,
    FlowControl.CONDITIONAL_BRANCH: Flow.BRANCH,
    FlowControl.UNCONDITIONAL_BRANCH: Flow.JUMP,
    FlowControl.INDIRECT_BRANCH: Flow.INDIRECT_JUMP,
    FlowControl.RETURN: Flow.RETURN,
    FlowControl.INTERRUPT: Flow.NEXT,
    FlowControl.EXCEPTION: Flow.TRAP,
}
_FLOWS_BY_MNEMONIC = {
    Mnemonic.NOP: Flow.PADDING,
    Mnemonic.INT3: Flow.PADDING,
    Mnemonic.SYSCALL: Flow.SYSTEM_CALL,
    Mnemonic.HLT: Flow.TRAP,
    Mnemonic.INVALID: Flow.UNSUPPORTED,
    Mnemonic.RETF: Flow.UNSUPPORTED,
}
# Counters use inc and dec, which leave the carry alone.
_COUNTER_FLAGS = RflagsBits.OF | RflagsBits.SF | RflagsBits.ZF | RflagsBits.PF
_STATUS_FLAGS = _COUNTER_FLAGS | RflagsBits.CF


def decode(elf: "Elf", ranges: Iterable[tuple[int, int]]) -> Instructions:
    """Sweep each address range from its start. The ranges rise and do not overlap."""
    chunks = [_columns(chunk, elf.position_independent) for chunk in _chunks(elf, ranges)]
    return Instructions(**{name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]})


def _chunks(elf: "Elf", ranges: Iterable[tuple[int, int]]) -> Iterator[list[Instruction]]:
    chunk: list[Instruction] = []
    for start, end in ranges:
        chunk += Decoder(64, bytes(elf.read(start, end - start)), ip=start)
        if len(chunk) > _CHUNK:
            yield chunk
            chunk = []
    yield chunk


def _columns(decoded: list[Instruction], position_independent: bool) -> dict[str, np.ndarray]:
    def column(name: str, rows: Indexes | None = None) -> Indexes:
        chosen = decoded if rows is None else [decoded[row] for row in rows.tolist()]
        return np.fromiter(map(attrgetter(name), chosen), np.uint64, len(chosen)).view(np.int64)

    def sparse_column(name: str, wanted: np.ndarray) -> Indexes:
        values, rows = np.zeros(len(decoded), np.int64), np.flatnonzero(wanted)
        values[rows] = column(name, rows)
        return values

    _, examples, opcode = np.unique(column("code"), return_index=True, return_inverse=True)
    flow = np.array([_flow(decoded[row]) for row in examples], np.uint8)[opcode]
    reference = sparse_column("ip_rel_memory_address", column("is_ip_rel_memory_operand"))
    constant = np.zeros(len(decoded), np.int64)
    if not position_independent:
        immediate = np.array([_loads_immediate(decoded[row]) for row in examples], bool)[opcode]
        constant = np.where(immediate, column("immediate32"), column("memory_displacement"))
        constant[(reference != 0) | (flow == Flow.PADDING)] = 0
    return {
        "address": column("ip"),
        "size": column("len").astype(np.uint8),
        "flow": flow,
        "flags": _flag_use(column("rflags_read"), column("rflags_modified")),
        "target": sparse_column("near_branch_target", np.isin(flow, (Flow.CALL, Flow.BRANCH, Flow.JUMP))),
        "reference": reference,
        "constant": constant,
    }


def _flow(instruction: Instruction) -> Flow:
    if instruction.mnemonic in _FLOWS_BY_MNEMONIC:
        return _FLOWS_BY_MNEMONIC[instruction.mnemonic]
    flow = _FLOWS.get(instruction.flow_control, Flow.UNSUPPORTED)
    direct = flow in (Flow.CALL, Flow.BRANCH, Flow.JUMP)
    far = instruction.is_jmp_far_indirect or instruction.is_call_far_indirect
    # Privileged instructions do not occur in programs, so they give away data among the code.
    if instruction.is_privileged or far or (direct and instruction.op0_kind != OpKind.NEAR_BRANCH64):
        return Flow.UNSUPPORTED
    return flow


def _loads_immediate(instruction: Instruction) -> bool:
    immediates = (OpKind.IMMEDIATE32, OpKind.IMMEDIATE32TO64)
    return instruction.mnemonic == Mnemonic.MOV and instruction.op1_kind in immediates


def _flag_use(read: Indexes, modified: Indexes) -> np.ndarray:
    uses = {
        FlagUse.READS: read & _STATUS_FLAGS != 0,
        FlagUse.READS_ORDER: read & _STATUS_FLAGS & ~RflagsBits.ZF != 0,
        FlagUse.WRITES: modified & _STATUS_FLAGS != 0,
        FlagUse.NEEDS_KEPT: read & _COUNTER_FLAGS != 0,
        FlagUse.REPLACES: modified & _COUNTER_FLAGS == _COUNTER_FLAGS,
    }
    return np.asarray(sum(holds * int(use) for use, holds in uses.items()), np.uint8)


def decode_one(code: bytes) -> Instruction:
    return Decoder(64, code).decode()


def disassembly(code: bytes, address: int) -> list[str]:
    return [f"{instruction:xs}" for instruction in Decoder(64, code, ip=address)]


def displacement_offset(code: bytes) -> int:
    """Where in an instruction its memory operand's displacement lies."""
    decoder = Decoder(64, code)
    return decoder.get_constant_offsets(decoder.decode()).displacement_offset


def table_entries(elf: "Elf", table: int, size: int, relative: bool) -> Indexes:
    """The code addresses in a jump table: offsets from the table in PIC, else whole addresses."""
    dtype = np.dtype("<i4" if relative else "<i8")
    content = elf.read(table, size)
    entries = np.frombuffer(content, dtype, len(content) // dtype.itemsize).astype(np.int64)
    return entries + table if relative else entries


def handler_jumps(content: bytes) -> list[int]:
    """The offsets at which an unwinder resumes in an exception's handler: pop rcx; jmp rcx."""
    return [found.start() for found in re.finditer(rb"\x59\xff\xe1", content)]


def is_signal_return(code_before: bytes) -> bool:
    """Unwinders recognise the return from a signal handler by these very bytes."""
    return code_before == bytes.fromhex("48c7c00f000000")  # mov rax, 15
