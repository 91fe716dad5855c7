"""Linux's interface on x86-64, as a tracer and a system-call filter see it."""

AUDIT_ARCH = 0xC000003E
OTHER_ABI_BIT = 0x40000000  # set in the numbers of x32's calls
BREAKPOINT = b"\xcc"
SYSTEM_CALL = b"\x0f\x05"
SECCOMP = 317

# Indexes into struct user_regs_struct.
REGISTER_COUNT = 27
FRAME_POINTER, NUMBER, PENDING_NUMBER, PROGRAM_COUNTER, STACK_POINTER, RESULT = 4, 10, 15, 16, 19, 10
ARGUMENTS = (14, 13, 12, 7, 9, 8)

# The same, by the numbers that unwind tables use.
FROM_DWARF = (10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0)
DWARF_FRAME_POINTER, DWARF_STACK_POINTER = 6, 7

# When a handler returns, the stack pointer is at a ucontext_t, and this far into it lie the interrupted
# stack pointer and program counter.
SIGNAL_CONTEXT = 160
