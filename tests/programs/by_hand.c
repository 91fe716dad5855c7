// Assembly that no compiler would write.
#include <stdio.h>

__asm__(
    ".intel_syntax noprefix\n.text\n"
    ".macro function name\n.globl \\name\n.type \\name, @function\n\\name:\n.endm\n"

    // One compare decides three branches, and a carry lives through a loop.
    "function three_ways\n"
    "  cmp edi, esi\n jl 1f\n jg 2f\n sete al\n movzx eax, al\n ret\n"
    "1: jno 3f\n mov eax, -2\n ret\n"
    "2: mov eax, 2\n ret\n"
    "3: mov eax, -1\n ret\n"
    "function long_sum\n"
    "  mov rcx, rsi\n xor eax, eax\n jrcxz 2f\n"
    "1: adc rax, [rdi]\n lea rdi, [rdi+8]\n loop 1b\n"
    "2: adc rax, 0\n ret\n"

    // The flags live through an indirect jump.
    "function flags_through_jump\n"
    "  lea rdx, [rip+1f]\n cmp edi, 3\n jmp rdx\n"
    "1: setg al\n movzx eax, al\n ret\n"

    // A result in the flags, from a function that branches after setting them.
    "function is_small\n"
    "  cmp edi, 10\n jl 1f\n nop\n"
    "1: ret\n"
    "function by_flags\n"
    "  call is_small\n setl al\n movzx eax, al\n ret\n"

    // Too short for a jump, and packed tight.
    "function tiny_zero\n xor eax, eax\n ret\n"
    "function tiny_same\n mov eax, edi\n ret\n"
    "function falls_on\n inc edi\n"
    "function doubles\n lea eax, [rdi+rdi]\n ret\n"

    "function own_address\n"
    "  call 1f\n"
    "1: pop rax\n lea rdx, [rip+own_address]\n sub rax, rdx\n ret\n"

    "function skips_prefix\n"
    "  test esi, esi\n jz 1f\n .byte 0xf0\n"
    "1: inc dword ptr [rdi]\n mov eax, [rdi]\n ret\n"

    // Data among the code, which happens to decode as instructions and to end in a return.
    "function reads_table\n"
    "  lea rdx, [rip+.Ltable]\n movzx eax, byte ptr [rdx+rdi]\n ret\n"
    ".size reads_table, .-reads_table\n"
    ".Ltable: .byte 0x50, 0x51, 0x52, 0x53, 0x54, 0x55, 0x56, 0xc3\n"
    "function reads_constant\n"
    "  mov rax, [rip+.Lconstant]\n ret\n"
    ".Lconstant: .byte 0x58, 0x59, 0x5a, 0x5b, 0x5d, 0x5e, 0x5f, 0xc3\n"
    ".size reads_constant, .-reads_constant\n"

    "function own_system_call\n"
    "  mov eax, 1\n mov rdx, rsi\n mov rsi, rdi\n mov edi, 1\n syscall\n ret\n"
    ".att_syntax\n");

int three_ways(int, int), flags_through_jump(int), by_flags(int), skips_prefix(int *, int), reads_table(long);
int tiny_zero(int), tiny_same(int), falls_on(int), doubles(int);
long long_sum(const long *, long), own_address(void), reads_constant(void), own_system_call(const char *, long);

int main(void) {
#ifdef READS_INPUT
    if (getchar() == 'q') return 1;
#endif
    own_system_call("direct\n", 7);
    printf("%d %d %d %d\n", three_ways(1, 2), three_ways(2, 2), three_ways(3, 2), three_ways(-2147483647, 5));
    printf("%ld %ld\n", long_sum((long[]){-1, -1, 5}, 3), long_sum(NULL, 0));
    printf("%d %d %d %d\n", flags_through_jump(3), flags_through_jump(4), by_flags(3), by_flags(30));
    int (*volatile by_pointer[])(int) = {tiny_zero, tiny_same, falls_on, doubles};
    for (int i = 0; i < 4; i++) printf("%d\n", by_pointer[i](20));
    int cell = 0;
    skips_prefix(&cell, 0);
    printf("%ld %d %lx\n", own_address(), skips_prefix(&cell, 1), reads_constant());
    for (int i = 0; i < 8; i++) printf("%02x", reads_table(i));
    puts("");
}
