"""The x86-64 code of probes. Any probe that needs the stack first steps over the 128-byte red zone."""

from iced_x86 import (
    Code,
    Encoder,
    Instruction,
    MemoryOperand,
    MemorySizeExt,
    Mnemonic,
    OpKind,
    Register,
    Register_,
    RegisterExt,
)

from winze.binary.template import Compare, CompareProbe, Template
from winze.binary.x86_64.decode import decode_one, displacement_offset

_ENTER = "488d642480"  # lea rsp, [rsp-128]
_LEAVE = "488da42480000000"  # lea rsp, [rsp+128]
_SAVE_FLAGS = "9f 0f90c0"  # lahf; seto al
_RESTORE_FLAGS = "047f 9e"  # add al, 127; sahf

JUMP = Template("e9 {to}")
CALL = Template("e8 {to}")
SHORT_PADDING = Template("6690")
MARK = Template("c605 {mark+1} 01")  # mov byte [mark], 1
COUNT = Template("ff05 {counter}")  # inc dword [counter]
COUNT_KEEPING_FLAGS = Template(
    _ENTER,
    "50 8b05 {load} 8d4001 8905 {counter} 58",  # push rax; mov eax, [c]; lea eax, [rax+1]; mov [c], eax; pop
    _LEAVE,
)
BURN_FUEL = Template("48ff0d {fuel} 0f88 {cut}")  # dec qword [fuel]; js cut

_NOTE_FIRST_VISIT = "50 488d05 {record} e8 {thunk} 58"  # push rax; lea rax, [record]; call thunk; pop rax
FIRST_VISIT = Template(_ENTER, _NOTE_FIRST_VISIT, _LEAVE, "e9 {back}")
FIRST_VISIT_THUNK = Template(
    "9c 51 56 57 4153 4889c6",  # pushf; push rcx, rsi, rdi, r11; mov rsi, rax
    "bf01000000 b8e4000000 0f05",  # clock_gettime(CLOCK_MONOTONIC, rsi)
    "f0480fc13d {rank} 48ffc7 48897e10",  # lock xadd [rank], rdi; inc rdi; mov [rsi+16], rdi
    "415b 5f 5e 59 9d c3",
)

_SAVE_SCRATCH = "4153 4152 4151 4150 52 56 57"  # push r11, r10, r9, r8, rdx, rsi, rdi
_RESTORE_SCRATCH = "5f 5e 5a 4158 4159 415a 415b"
# push rbx; mov rbx, rsp; and rsp, -16; call [function]; mov rsp, rbx; pop rbx
_CALL_RUNTIME = "53 4889e3 4883e4f0 ff15 {function} 4889dc 5b"

CUT_THUNK = Template(_ENTER, _CALL_RUNTIME)

# The runtime answers 0 if it has served the call itself.
SYSTEM_CALL = Template(_ENTER, "e8 {thunk}", _LEAVE, "e302 0f05")  # call thunk; jrcxz +2; syscall
SYSTEM_CALL_THUNK = Template(
    "4151 4150 4152 52 56 57 50",  # push the arguments and the number: a struct system_call
    "4889e7",  # mov rdi, rsp
    _CALL_RUNTIME,
    "89c1",  # mov ecx, eax
    "58 5f 5e 5a 415a 4158 4159 c3",
)

# A compare probe's frame holds two operands, a length and the program's rax.
_COMPARE_FRAME = 160
_OPEN_COMPARE = "488da42460ffffff 4889442418"  # lea rsp, [rsp-160]; mov [rsp+24], rax
_RELOAD_RAX = "488b442418"
_LOG_COMPARE = "b8 [site] e8 {log}"  # mov eax, site; call log
COMPARE_THUNK = Template(
    "51 89c1",  # push rcx; mov ecx, eax
    _SAVE_FLAGS,
    "50",  # push rax
    _SAVE_SCRATCH,
    "488b7c2450 488b742458 488b542460",  # the operands and the length into rdi, rsi, rdx
    "030d {first_site}",  # add ecx, [first_site]
    _CALL_RUNTIME,
    _RESTORE_SCRATCH,
    "58",
    _RESTORE_FLAGS,
    "59 488b442420 c2a000",  # pop rcx; mov rax, [rsp+32]; ret 160
)

_LEAVE_DISPATCH = f"59 {_LEAVE}"  # pop rcx
LANDING = Template(_LEAVE_DISPATCH)

_LOADS = {1: Code.MOVZX_R32_RM8, 2: Code.MOVZX_R32_RM16, 4: Code.MOV_R32_RM32, 8: Code.MOV_R64_RM64}
_PC_RELATIVE_LOADS = {1: "0fb605", 2: "0fb705", 4: "8b05", 8: "488b05"}
_HIGH_BYTES = (Register.AH, Register.CH, Register.DH, Register.BH)
_FLOAT_WIDTHS = {
    **dict.fromkeys((Mnemonic.UCOMISS, Mnemonic.COMISS, Mnemonic.VUCOMISS, Mnemonic.VCOMISS), 4),
    **dict.fromkeys((Mnemonic.UCOMISD, Mnemonic.COMISD, Mnemonic.VUCOMISD, Mnemonic.VCOMISD), 8),
}
_KINDS = {
    **dict.fromkeys((Mnemonic.CMP, Mnemonic.SUB, Mnemonic.XOR), Compare.INTEGERS),
    **dict.fromkeys((Mnemonic.TEST, Mnemonic.AND), Compare.MASK),
    **dict.fromkeys(_FLOAT_WIDTHS, Compare.FLOATS),
    Mnemonic.BT: Compare.BIT,
}


def visit(ticks: bool, keeps_flags: bool, spare: Register_ | None) -> Template:
    """Count a visit and stamp it with the clock. The visit that makes the count zero is the first."""
    tick = "48ff05 {tick}" if ticks else ""  # inc qword [clock]
    stamp = "ff35 {clock} 8f05 {stamp}"  # push [clock]; pop [stamp]
    count = "48ff05 {count}"
    if not keeps_flags:
        stamp = f"{_ENTER} {stamp} {_LEAVE}" if spare is None else _stamp_through(spare)
        return Template(tick, stamp, count, "0f84 {detour}")  # jz detour
    first = f"750e {_NOTE_FIRST_VISIT}"  # jnz over it
    return Template(_ENTER, "50", _SAVE_FLAGS, tick, stamp, count, first, _RESTORE_FLAGS, "58", _LEAVE)


def _stamp_through(spare: Register_) -> str:
    """mov spare, [clock]; mov [stamp], spare"""
    high, low = divmod(RegisterExt.number(spare), 8)
    prefix, operands = f"{0x48 | high << 2:02x}", f"{low << 3 | 5:02x}"
    return f"{prefix}8b{operands} {{clock}} {prefix}89{operands} {{stamp}}"


def branch(code: bytes) -> Template:
    """The conditional branch with a 32-bit reach."""
    instruction = decode_one(code)
    if instruction.is_jcc_short_or_near:
        return Template(f"0f{0x7F + instruction.condition_code:02x} {{to}}")
    # loop and jrcxz have only a short form, so it hops to a jump.
    return Template(code[:-1].hex(), "02 eb05 e9 {to}")


def pc_relative(code: bytes) -> Template:
    offset = displacement_offset(code)
    after = code[offset + 4 :]
    return Template(code[:offset].hex(), f"{{operand+{len(after)}}}", after.hex())


def dispatch(code: bytes, keeps_flags: bool) -> Template:
    """An indirect jump that goes to the copy of its target if there is one, and else where it meant to."""
    load = _load(decode_one(code), 0, 8, Register.RCX, stack_shift=136)
    if load is None:
        return Template(code.hex())
    save, restore = (f"50 {_SAVE_FLAGS}", f"{_RESTORE_FLAGS} 58") if keeps_flags else ("", "")
    arrive = f"48030d {{region}} {restore} ffe1"  # add rcx, [region]; jmp rcx
    # shl rcx, 2; add rcx, [landings]; mov ecx, [rcx]; jrcxz away
    look_up = f"48c1e102 48030d {{landings}} 8b09 e3{len(Template(arrive).code):02x} {arrive}"
    return Template(
        f"{_ENTER} 51 {load} {save}",  # push rcx; mov rcx, target
        "482b0d {code_start} 4881f9 [code_size]",  # sub rcx, [code_start]; cmp rcx, size
        f"73{len(Template(look_up).code):02x} {look_up}",  # jae away
        f"{restore} {_LEAVE_DISPATCH}",  # away:
        code.hex(),
    )


def compare_probe(code: bytes) -> CompareProbe | None:
    """The probe for an instruction that sets flags, or None if its operands tell nothing."""
    instruction = decode_one(code)
    if instruction.op_count == 0:
        return None
    kind = _KINDS.get(instruction.mnemonic)
    width = _FLOAT_WIDTHS.get(instruction.mnemonic) or _width(instruction)
    zero = "b800000000"  # mov eax, 0
    left = _load(instruction, 0, width)
    right = zero if kind is None else _load(instruction, 1, width)
    if left is None or right is None or (left == right and kind == Compare.INTEGERS):
        return None
    if left == right and kind == Compare.MASK:
        kind, right = Compare.INTEGERS, zero
    if kind == Compare.BIT:
        left, right = right, left
    probe = Template(_OPEN_COMPARE, left, "48890424", _RELOAD_RAX, right, "4889442408", _LOG_COMPARE)
    return CompareProbe(probe, kind or Compare.INTEGERS, width, reads_result=kind is None)


def joins_bits(code: bytes) -> bool:
    return decode_one(code).mnemonic == Mnemonic.OR


def takes_difference(code: bytes) -> bool:
    return decode_one(code).mnemonic == Mnemonic.XOR


def always_equal(code: bytes) -> bytes | None:
    """What to put over the compare that `code` starts with, so that it finds its operands equal."""
    instruction = decode_one(code)
    cleared = instruction.op0_register
    if instruction.mnemonic == Mnemonic.CMP:
        replacement = "39c0"  # cmp eax, eax
    elif instruction.mnemonic == Mnemonic.CALL:
        replacement = "31c0"  # xor eax, eax
    elif instruction.mnemonic in (Mnemonic.SUB, Mnemonic.XOR) and RegisterExt.size(cleared) >= 4:
        cleared = RegisterExt.full_register32(cleared)
        replacement = _encode(Instruction.create_reg_reg(Code.XOR_R32_RM32, cleared, cleared))
    else:
        return None
    return bytes.fromhex(replacement).ljust(instruction.len, b"\x90")


def arguments_probe(kind: Compare, arguments: tuple[int, int, int]) -> CompareProbe:
    """The probe for a call that compares, given the positions of its two buffers and their length."""
    registers = ("7c", "74", "54", "4c")  # rdi, rsi, rdx, rcx
    stores = [f"4889{registers[argument]}24{8 * slot:02x}" for slot, argument in enumerate(arguments)]
    return CompareProbe(Template(_OPEN_COMPARE, *stores, _LOG_COMPARE), kind, 8, reads_result=False)


def _width(instruction: Instruction) -> int:
    if instruction.op0_kind == OpKind.REGISTER:
        return RegisterExt.size(instruction.op0_register)
    return MemorySizeExt.size(instruction.memory_size)


def _load(
    instruction: Instruction,
    operand: int,
    width: int,
    into: Register_ = Register.RAX,
    stack_shift: int = _COMPARE_FRAME,
) -> str | None:
    """Code that loads an operand without touching the flags. Bits above the width are left to chance."""
    kind = instruction.op_kind(operand)
    if width not in _LOADS:
        return None
    if kind == OpKind.REGISTER:
        return _load_register(instruction.op_register(operand), into)
    if OpKind.IMMEDIATE8 <= kind <= OpKind.IMMEDIATE32TO64:
        return "48c7c0" + (instruction.immediate(operand) & 0xFFFFFFFF).to_bytes(4, "little").hex()
    # The thread pointer's segment holds the stack protector's secret, which no input controls.
    if kind != OpKind.MEMORY or instruction.segment_prefix in (Register.FS, Register.GS):
        return None
    if instruction.is_ip_rel_memory_operand:
        return f"{_PC_RELATIVE_LOADS[width]} {{operand}}"
    base, index = instruction.memory_base, instruction.memory_index
    displacement = (instruction.memory_displacement + 2**31) % 2**32 - 2**31
    if any(register and not RegisterExt.is_gpr64(register) for register in (base, index)):
        return None
    displacement += stack_shift if base == Register.RSP else 0
    memory = MemoryOperand(base, index, instruction.memory_index_scale, displacement, 8)
    register = into if width == 8 else RegisterExt.full_register32(into)
    return _encode(Instruction.create_reg_mem(_LOADS[width], register, memory))


def _load_register(source: Register_, into: Register_) -> str | None:
    if source in _HIGH_BYTES:
        return _encode(Instruction.create_reg_reg(Code.MOVZX_R32_RM8, Register.EAX, source))
    if RegisterExt.is_xmm(source) and RegisterExt.number(source) < 16:
        return _encode(Instruction.create_reg_reg(Code.MOVQ_RM64_XMM, into, source))
    if RegisterExt.is_gpr(source) and (full := RegisterExt.full_register(source)) != Register.RSP:
        return _encode(Instruction.create_reg_reg(Code.MOV_R64_RM64, into, full))
    return None


def _encode(instruction: Instruction) -> str:
    encoder = Encoder(64)
    encoder.encode(instruction, 0)
    return encoder.take_buffer().hex()
