// All that depends on the processor. None of it calls libc, whose state belongs to the target.
#pragma once
#include "protocol.h"

#ifndef __x86_64__
#error "The runtime supports only x86-64 so far."
#endif

enum { PAGE = 4096, JUMP_SIZE = 5, FAR_JUMP_SIZE = 12, STACK_REGISTER = 7, RETURN_REGISTER = 16 };  // DWARF numbers

static inline long raw_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline void copy(void *to, const void *from, u64 size) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline void zero(void *to, u64 size) {
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(0) : "memory");
}

struct vector_state {
    u8 bytes[512];
} __attribute__((aligned(16)));

static inline void save_vectors(struct vector_state *state) { __asm__ volatile("fxsave64 %0" : "=m"(*state)); }
static inline void restore_vectors(const struct vector_state *state) { __asm__ volatile("fxrstor64 %0" : : "m"(*state)); }

// The function gets the lowest address in use on the old stack.
static inline _Noreturn void call_on_stack(void (*function)(u8 *old_stack), u8 *top) {
    __asm__ volatile("lea -128(%%rsp), %%rdi; mov %1, %%rsp; call *%0" : : "a"(function), "d"(top) : "memory");
    __builtin_unreachable();
}

static inline void write_far_jump(u8 *at, void *to) {
    *(uint16_t *)at = 0xb848;  // mov rax, to
    *(void **)(at + 2) = to;
    *(uint16_t *)(at + 10) = 0xe0ff;  // jmp rax
}

static inline void write_jump(u8 *at, u8 *to) {
    at[0] = 0xe9;
    *(int32_t *)(at + 1) = to - (at + JUMP_SIZE);
}
