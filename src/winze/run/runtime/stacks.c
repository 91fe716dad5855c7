// Write down where a run is when it dies, or when Python asks. Python names and compares the places.
#include <fcntl.h>
#include <signal.h>
#include <ucontext.h>
#include <unwind.h>

#include "runtime.h"

enum { HANDLER_STACK = 1 << 17 };

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument) {
    struct stack *stack = argument;
    int interrupted = 0;
    u64 address = _Unwind_GetIPInfo(context, &interrupted);
    if (!address || stack->depth >= MAX_FRAMES) return _URC_END_OF_STACK;
    // The handler's own frames come first. A return address lies just after its call.
    if (stack->depth || interrupted) stack->frames[stack->depth++] = address - !interrupted;
    return _URC_NO_REASON;
}

static void copy_mappings(struct stacks *stacks) {
    int file = SYS(openat, AT_FDCWD, "/proc/self/maps", O_RDONLY);
    u32 size = 0;
    for (long got; (got = SYS(read, file, stacks->mappings + size, MAPPINGS_BYTES - size)) > 0;) size += got;
    stacks->mappings_bytes = size;
    SYS(close, file);
}

// A damaged stack may kill the unwinder, so everything is written as soon as it is known.
static void on_signal(int number, siginfo_t *info, void *context) {
    struct stacks *stacks = &shared->stacks;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    bool is_sample = number == SIGPROF;
    long process = SYS(getpid), thread = SYS(gettid);
    if (is_sample && stacks->signal) return;
    if (!stacks->count) copy_mappings(stacks);
    if (!is_sample) {
        stacks->signal = number;
        stacks->address = info->si_code > 0 ? (u64)info->si_addr : 0;
        stacks->stack_pointer = registers[REG_RSP];
        stacks->count = 0;
    }
    if (number == SIGSEGV && stacks->address == (u64)registers[REG_RIP]) {  // a call to nowhere
        registers[REG_RIP] = *(greg_t *)registers[REG_RSP] - 1;
        registers[REG_RSP] += 8;
    }
    struct stack *stack = &stacks->taken[stacks->count++ % MAX_STACKS];
    stack->depth = 0;
    _Unwind_Backtrace(note_frame, stack);
    // A sleep that this signal has cut short must not let the program go on.
    if (is_sample && registers[REG_RAX] == -EINTR) SYS(kill, process, SIGKILL);
    if (!is_sample) SYS(tgkill, process, thread, number);
}

static u64 origin_of(u64 address) {
    for (const struct module *module = modules; module < modules + module_count; module++) {
        u64 offset = address - (u64)module->region - module->plan.code;
        if (offset < module->plan.code_size) return ((u32 *)(module->region + module->plan.origins))[offset / 4];
    }
    return 0;
}

static u64 earlier_action[4];

static void on_bad_access(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    SYS(rt_sigaction, number, earlier_action, 0, 8);
    if (info->si_code <= 0) {  // sent, so it would not happen again on returning
        long process = SYS(getpid);
        SYS(kill, process, number);
    } else if ((u64)info->si_addr - registers[REG_RSP] + PAGE > 2 * PAGE) {  // where a stack ends is chance
        // Outside the copies, as in memcpy, the caller is what tells one fault from another.
        shared->batch.fault_place = origin_of(registers[REG_RIP]) ?: origin_of(*(u64 *)registers[REG_RSP]);
    }
}

// A bad access takes no edge of its own, so the search would miss one that lies on the way to another.
void mark_fault_places(void) {
    SYS(rt_sigaction, SIGSEGV, 0, earlier_action, 8);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_bad_access, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
}

// Signals that a sanitizer handles are left to it: it reports them, and then aborts.
void record_stacks(void) {
    static const int numbers[] = {SIGPROF, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
    stack_t room;
    sigaltstack(NULL, &room);
    if (room.ss_flags & SS_DISABLE) sigaltstack(&(stack_t){reserve(HANDLER_STACK), 0, HANDLER_STACK}, NULL);
    _Unwind_Backtrace(note_frame, &(struct stack){0});  // its first use looks up symbols
    for (const int *number = numbers; number < numbers + sizeof numbers / sizeof *numbers; number++) {
        struct sigaction action;
        sigaction(*number, NULL, &action);
        if (action.sa_handler != SIG_DFL) continue;
        action.sa_sigaction = on_signal;
        action.sa_flags = SA_SIGINFO | SA_ONSTACK | (*number == SIGPROF ? SA_RESTART : SA_RESETHAND);
        sigfillset(&action.sa_mask);
        sigaction(*number, &action, NULL);
    }
}
