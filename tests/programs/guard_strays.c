// Harmless ways to leave a model, chosen by the argument. It prints "done" if nothing stops it.
// It finds hidden code by a distance, which is no pointer, so that the model does not know of the way there.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define APART __attribute__((noinline, noclone, used))
#define HIDDEN(name)                                                                          \
    ({                                                                                        \
        long distance;                                                                        \
        char *here;                                                                           \
        asm volatile("movabs $" #name " - 1f, %0; 1: lea 1b(%%rip), %1" : "=r"(distance), "=r"(here)); \
        here + distance;                                                                      \
    })

static volatile int never;

static void overwrite(const void *at, const void *with, size_t size) {
    mprotect((void *)((uintptr_t)at & -4096), 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy((void *)at, with, size);
}

APART static void new_call(void) { getpriority(0, 0); }

static void generated(const char *code, size_t size) {
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(void))memcpy(page, code, size))();
}

APART static void with_constant(void) {
    asm volatile("mov $95, %%eax; the_constant: mov $022, %%edi; syscall" ::: "rax", "rdi", "rcx", "r11");
}

static const char path[] = "/dev/null";
APART static void with_path(void) { access(path, R_OK); }

// open() gets other flags elsewhere, so only the stack says which ones this call should have.
APART static int opens(void) {
    int fd;
    asm volatile("the_flags: mov $0, %%esi; lea %1, %%rdi; xor %%eax, %%eax; call open@PLT" : "=a"(fd) : "m"(path)
                 : "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
    return fd;
}

// Each of these skips one call of a straight sequence, by overwriting it with a five-byte nop.
#define SKIPPABLE(label, function) \
    ({ asm volatile(#label ": call " #function "@PLT" ::: "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11"); })
#define SKIP(label) overwrite(HIDDEN(label), "\x0f\x1f\x44\x00\x00", 5)

APART static void pair(void) { syscall(SYS_getuid), SKIPPABLE(in_pair, getgid), syscall(SYS_geteuid), never += never; }

// Both pairs occur, in one sequence or the other, but never these three in a row.
APART static void triple(void) {
    syscall(SYS_getegid), syscall(SYS_getpgrp), SKIPPABLE(in_triple, getgid), syscall(SYS_gettid);
    syscall(SYS_munlockall), syscall(SYS_getpgrp), syscall(SYS_gettid), syscall(SYS_munlockall), never += never;
}

// It returns to its other caller, past the call between the two.
static void *volatile elsewhere;
APART static void shared(void) {
    syscall(SYS_getppid);
    void *volatile *slot = (void **)__builtin_frame_address(0) + 1;
    if (elsewhere) *slot = elsewhere;
}

APART static void twice(void) {
    shared(), syscall(SYS_getpgid, 0);
    asm volatile("call shared; second_return:" ::: "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11");
    syscall(SYS_getsid, 0), never += never;
}

static void stray(const char *way) {
#define IS(name) !strcmp(way, name)
    if (IS("new call")) ((void (*)(void))HIDDEN(new_call))();
    if (IS("generated code")) generated("\xb8\x27\0\0\0\x0f\x05\xc3", 8);
    if (IS("32-bit")) generated("\xb8\x14\0\0\0\xcd\x80\xc3", 8);
    if (IS("x32")) overwrite(HIDDEN(the_constant) - 1, "\x40", 1);
    if (IS("number")) overwrite(HIDDEN(the_constant) - 4, "\x27", 1);
    if (IS("constant")) overwrite(HIDDEN(the_constant) + 1, "\x3f", 1);
    if (IS("path")) overwrite(path, "/dev/zero", 9);
    if (IS("caller's constant")) overwrite(HIDDEN(the_flags) + 1, "\x01", 1);
    if (IS("order")) SKIP(in_pair);
    if (IS("longer order")) SKIP(in_triple);
    if (IS("return")) elsewhere = HIDDEN(second_return);
    if (IS("untraced child") && !syscall(SYS_clone, CLONE_UNTRACED | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0))
        ((void (*)(void))HIDDEN(new_call))(), _exit(0);
    if (IS("io_uring")) _exit(syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){}) == -1 ? errno : 0);
    if (never) open(way, never, 0);
}

// A second argument is the number of lawful rounds that come first.
int main(int argc, char **argv) {
    for (int round = argc > 2 ? atoi(argv[2]) : 0; round >= 0; round--) {
        stray(round || argc < 2 ? "" : argv[1]);
        getpid(), with_constant(), with_path(), close(opens()), pair(), triple(), twice();
    }
    return write(1, "done\n", 5) != 5;
}
