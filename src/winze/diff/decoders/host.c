// The harness around one decoder: winze-decoder KIND LIBRARY SLATE.
// The libraries are optional, so what it needs of their headers is declared here.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "slate.h"

enum { SUCCESS = 1, FAILURE = 2, CRASH = 3, PARTIAL = 4, UNKNOWN = 5 };

// Mishegos's result slot, with room for a worker that overruns it.
static struct answer {
    u32 status;
    u16 ndecoded, len;
    char result[RESULT_BYTES + 4096];
} answer;

static struct slate *slate;
static void *library;
static void (*decode)(struct answer *out, u8 *code, u8 size);

static _Noreturn void refuse(const char *reason) {
    snprintf(slate->problem, sizeof slate->problem, "%s", reason);
    _Exit(1);
}

static void *find(const char *name) { return dlsym(library, name) ?: (refuse(dlerror()), NULL); }

#define CALL(type, name, ...) ({ static type (*function)(); if (!function) function = find(name); function(__VA_ARGS__); })

static void accept(struct answer *out, size_t length) {
    out->status = SUCCESS;
    out->ndecoded = length;
    out->len = strlen(out->result);
}

static size_t capstone;
static struct {
    u32 id;
    u64 address;
    u16 size;
    u8 bytes[24];
    char mnemonic[32], operands[160];
} *capstone_instruction;

static void decode_capstone(struct answer *out, u8 *code, u8 size) {
    if (!CALL(bool, "cs_disasm_iter", capstone, &code, &(size_t){size}, &(u64){0}, capstone_instruction)) return;
    char *end = stpcpy(out->result, capstone_instruction->mnemonic);
    if (*capstone_instruction->operands) strcpy(stpcpy(end, " "), capstone_instruction->operands);
    accept(out, capstone_instruction->size);
}

static void start_capstone(void) {
    enum { X86 = 3, MODE_64 = 8 };
    if (CALL(int, "cs_open", X86, MODE_64, &capstone)) refuse("it was built without x86");
    capstone_instruction = CALL(void *, "cs_malloc", capstone);
    decode = decode_capstone;
}

static u64 zydis_decoder[64], zydis_formatter[512];

static void decode_zydis(struct answer *out, u8 *code, u8 size) {
    enum { LENGTH_AT = 8, MAX_OPERANDS = 10, NO_MORE_DATA = 0x80200000 };
    static u64 instruction[256], operands[512];
    u32 status = CALL(u32, "ZydisDecoderDecodeFull", zydis_decoder, code, (size_t)size, instruction, operands);
    if (status == NO_MORE_DATA) out->status = PARTIAL;
    if (status >> 31) return;
    status = CALL(u32, "ZydisFormatterFormatInstruction", zydis_formatter, instruction, operands, MAX_OPERANDS,
                  out->result, (size_t)RESULT_BYTES, 0ul, NULL);
    if (!(status >> 31)) accept(out, ((u8 *)instruction)[LENGTH_AT]);
}

static void start_zydis(void) {
    enum { LONG_MODE = 0, STACK_64 = 2, INTEL = 1 };
    CALL(u32, "ZydisDecoderInit", zydis_decoder, LONG_MODE, STACK_64);
    CALL(u32, "ZydisFormatterInit", zydis_formatter, INTEL);
    decode = decode_zydis;
}

static u64 bddisasm_instruction[512];
static size_t bddisasm_length_at;

static u32 bddisasm(const void *code, size_t size) {
    enum { CODE_64 = 2, DATA_64 = 2 };
    return CALL(u32, "NdDecodeEx", bddisasm_instruction, code, size, CODE_64, DATA_64);
}

static void decode_bddisasm(struct answer *out, u8 *code, u8 size) {
    if (bddisasm(code, size) >> 31) return;
    if (CALL(u32, "NdToText", bddisasm_instruction, 0ul, RESULT_BYTES, out->result) >> 31) return;
    accept(out, ((u8 *)bddisasm_instruction)[bddisasm_length_at]);
}

// Its structure changes between versions, so the length is found by decoding a ten-byte instruction.
static void start_bddisasm(void) {
    bddisasm("\x48\xb8\1\1\1\1\1\1\1\1\1\1", 12);
    u8 *length = memchr(bddisasm_instruction, 10, 64);
    if (!length) refuse("it does not decode as bddisasm does");
    bddisasm_length_at = length - (u8 *)bddisasm_instruction;
    decode = decode_bddisasm;
}

static void *llvm;

static void decode_llvm(struct answer *out, u8 *code, u8 size) {
    size_t length = CALL(size_t, "LLVMDisasmInstruction", llvm, code, (u64)size, 0ul, out->result, (size_t)RESULT_BYTES);
    if (length) accept(out, length);
}

static void start_llvm(void) {
    enum { HEX = 2, INTEL = 4 };
    CALL(void, "LLVMInitializeX86TargetInfo");
    CALL(void, "LLVMInitializeX86TargetMC");
    CALL(void, "LLVMInitializeX86Disassembler");
    llvm = CALL(void *, "LLVMCreateDisasm", "x86_64-linux-gnu", NULL, 0, NULL, NULL) ?: (refuse("it has no x86"), NULL);
    // The first of these makes a new printer, which would forget the second.
    CALL(int, "LLVMSetDisasmOptions", llvm, (u64)INTEL);
    CALL(int, "LLVMSetDisasmOptions", llvm, (u64)HEX);
    decode = decode_llvm;
}

static struct {
    void *info[128];
    int (*disassemble)(u64 address, void *info);
    u8 *code, size;
    bool ran_out;
} opcodes;

static int opcodes_append(struct answer *out, const char *format, va_list arguments) {
    int room = RESULT_BYTES - out->len, size = vsnprintf(out->result + out->len, room + 1, format, arguments);
    out->len += size < room ? size : room;
    return size;
}

static int opcodes_print(struct answer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    return opcodes_append(out, format, arguments);
}

static int opcodes_print_styled(struct answer *out, int style, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    return (void)style, opcodes_append(out, format, arguments);
}

static int opcodes_read(u64 address, u8 *to, u32 size) {
    if (address + size > opcodes.size) return opcodes.ran_out = true;
    memcpy(to, opcodes.code + address, size);
    return 0;
}

static void opcodes_print_address(u64 address) { opcodes_print(&answer, "0x%lx", address); }

static void decode_libopcodes(struct answer *out, u8 *code, u8 size) {
    opcodes.code = code, opcodes.size = size, opcodes.ran_out = false;
    int length = opcodes.disassemble(0, opcodes.info);
    out->ndecoded = length > 0 ? length : 0;
    // Out of bytes, it names the first one. After fwait it merely looks for more.
    if (opcodes.ran_out && !strstr(out->result, "fwait")) out->status = PARTIAL, out->ndecoded = out->len = 0;
    else if (length > 0 && !strstr(out->result, "(bad)") && !strstr(out->result, "bad}")) out->status = SUCCESS;
}

static void **opcodes_field(const void *value) {
    for (size_t i = 0; i < sizeof opcodes.info / sizeof(void *); i++)
        if (opcodes.info[i] == value) return &opcodes.info[i];
    refuse("this version lays out its settings in an unknown way");
}

// Its structure changes between versions, so fields are found by the values that they start with.
static void start_libopcodes(void) {
    struct { int bits[3], architecture; long machine; } *x86 = CALL(void *, "bfd_scan_arch", "i386:x86-64:intel");
    if (!x86) refuse("it was built without x86");
    CALL(void, "init_disassemble_info", opcodes.info, &answer, opcodes_print, opcodes_print_styled);
    opcodes_field(&answer)[3] = (void *)x86->machine;
    *opcodes_field(find("buffer_read_memory")) = opcodes_read;
    *opcodes_field(find("generic_print_address")) = opcodes_print_address;
    opcodes.disassemble = CALL(void *, "disassembler", x86->architecture, 0, x86->machine, NULL);
    decode = decode_libopcodes;
}

static void start_worker(void) {
    const char *name = *(char **)find("worker_name");
    Dl_info place;
    if (!dladdr(name, &place) && (u64)name >> 47) refuse("its worker_name is not a pointer to a string");
    snprintf(slate->name, sizeof slate->name, "%s", name);
    decode = find("try_decode");
    void (*construct)(void) = dlsym(library, "worker_ctor");
    if (construct) construct();
}

static int add_code_size(struct dl_phdr_info *module, size_t size, void *total) {
    for (int i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_flags & PF_X) *(u64 *)total += module->dlpi_phdr[i].p_memsz;
    return (void)size, 0;
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    const char *kind = (*arguments)[1];
    if (*count != 4) abort();
    slate = mmap(NULL, sizeof *slate, PROT_READ | PROT_WRITE, MAP_SHARED, open((*arguments)[3], O_RDWR), 0);
    library = dlopen((*arguments)[2], RTLD_NOW) ?: (refuse(dlerror()), NULL);
    if (!strcmp(kind, "capstone")) start_capstone();
    else if (!strcmp(kind, "zydis")) start_zydis();
    else if (!strcmp(kind, "bddisasm")) start_bddisasm();
    else if (!strcmp(kind, "llvm")) start_llvm();
    else if (!strcmp(kind, "libopcodes")) start_libopcodes();
    else start_worker();
    slate->code_bytes = 0;
    dl_iterate_phdr(add_code_size, &slate->code_bytes);
    return 0;
}

static void ask(const u8 *code, u8 size) {
    u8 copy[2 * CODE_BYTES] = {0};  // a decoder may write to it, or read past its end
    memcpy(copy, code, size);
    answer.status = FAILURE;
    answer.ndecoded = answer.len = answer.result[0] = 0;
    decode(&answer, copy, size);
}

static void record(u32 index, u32 status, u16 length, const char *text, u32 size) {
    if (size > RESULT_BYTES) size = RESULT_BYTES;
    memcpy(slate->text + slate->bounds[index], text, size);
    slate->bounds[index + 1] = slate->bounds[index] + size;
    slate->statuses[index] = status > UNKNOWN ? UNKNOWN : status;
    slate->lengths[index] = length;
    slate->state = IDLE;
    slate->next = index + 1;
}

// An input is decoded for its coverage alone. An empty one asks for the next few answers on the slate.
int LLVMFuzzerTestOneInput(const u8 *data, size_t size) {
    if (size) return ask(data, size < CODE_BYTES ? size : CODE_BYTES - 1), 0;
    if (slate->state != IDLE) record(slate->next, CRASH, 0, "hang", slate->state == HUNG ? 4 : 0);
    for (u32 turn = 0, index = slate->next; turn < CODES_PER_RUN && index < slate->count; turn++, index++) {
        *(volatile u32 *)&slate->state = DECODING;
        ask(slate->codes[index], slate->codes[index][CODE_BYTES - 1]);
        record(index, answer.status, answer.ndecoded, answer.result, answer.len);
    }
    return 0;
}

int main(void) {
    fputs("This program is a part of `winze diff decoders`.\n", stderr);
    return 2;
}
