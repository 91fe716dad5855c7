// Run batches. The first process only forks; a child runs one input, or as many as it can.
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime.h"

enum { MAX_HARNESS_HEAP = 256 << 20, RUNS_BETWEEN_HEAP_CHECKS = 4096, STALE_STACK = 4096 };

int (*target_main)(int argc, char **argv, char **environment);
static void *after_prelude[5], *after_run[5];
static u32 prelude_clock_reads;
static long blocks_kept;
static int (*check_leaks)(void), (*is_reporting)(void);

// The target's processes form a group of their own, which must not outlive winze.
static void end_everything(int signal) {
    (void)signal;
    SYS(kill, 0, SIGKILL);
}

static void await_input(void) {
    struct batch *batch = &shared->batch;
    char signal = 0;
    if (batch->turn == settings.server && batch->next >= MIN(batch->count, MAX_BATCH)) {
        batch->turn = 0;
        SYS(write, CONTROL_FD, &signal, 1);
    }
    while (batch->turn != settings.server) {
        long got = SYS(read, CONTROL_FD, &signal, 1);
        if (got == 0) end_everything(0);
        if (got < 0 && got != -EINTR) SYS(exit_group, 0);
    }
}

static struct run *current_run(void) { return &shared->runs[shared->batch.next % MAX_BATCH]; }

static struct run *begin_run(void) {
    struct batch *batch = &shared->batch;
    batch->system_work = batch->cut = batch->fault_place = batch->said_bytes = 0;
    clock_reads = prelude_clock_reads;
    batch->serial++;
    batch->running = 1;
    refuel(batch->fuel);
    struct run *run = current_run();
    run->returned = run->phrases = run->output = 0;
    return run;
}

static void record_run(u32 ending, u32 status) {
    struct batch *batch = &shared->batch;
    struct run *run = current_run();
    run->ending = ending;
    run->status = status;
    // What a harness rejects must not use up the novelty of its edges.
    collect(run, settings.may_reject && run->returned == -1u ? batch->asks & ~FLAG_NEW : batch->asks);
    run->edges_end = batch->edges;
    run->compares_end = batch->compares;
    batch->running = 0;
    batch->next++;
    if (ending == SIGNALLED && batch->asks & UNTIL_CRASH) batch->count = batch->next;
    if (MAX(batch->edges, batch->compares) > ENOUGH_RECORDS || batch->texts > MAX_TEXTS / 2) batch->count = batch->next;
}

void end_run(u32 ending, u32 status) {
    watch = IDLE;
    record_run(ending, status);
    __builtin_longjmp(after_run, 1);
}

void cut(void) {
    // Writing its report takes a sanitizer far more fuel than the run had.
    if (is_reporting && is_reporting()) watch = IDLE, abort();
    if (watch == TRACKING) end_run(CUT, 0);
    shared->batch.cut = 1;
    for (;;) SYS(exit_group, 0);
}

static void count_block(const volatile void *block, size_t size) { (void)block, (void)size, blocks_kept++; }
static void uncount_block(const volatile void *block) { (void)block, blocks_kept--; }

// The input ends where its block does, so that a sanitizer sees a read of data[size].
static __attribute__((noinline)) void call_harness(struct run *run) {
    u64 padding = !run->size;  // sanitizers make malloc(0) one readable byte
    u8 *block = malloc(padding + run->size);
    memcpy(block, shared->inputs + run->offset, run->size);
    run->returned = harness(block + padding, run->size);
    if (shared->batch.asks & HASH_OUTPUT) fflush(stdout);
    free(block);
}

static void run_harness_once(void) {
    blocks_kept = 0;
    call_harness(current_run());
    // The check reads all static data, which takes far longer than a run. Without probes it is always made.
    if (settings.probed && blocks_kept <= 0) check_leaks = NULL;
    fflush(stdout);
    // A stale pointer on the stack would pass for a reference to a leaked block.
    if (check_leaks) zero(__builtin_alloca(1 << 16), 1 << 16);
    if (check_leaks && check_leaks()) abort();
    SYS(exit_group, 0);
}

static void rewind_process(void) {
    restore_memory();
    restore_descriptors();
    undo_signal_changes();
    if (snapshot_worn()) SYS(exit_group, 0);
}

static _Noreturn void run_many(u8 *stack_pointer) {
    if (settings.restore) {
        restore_positions();
        take_snapshot(stack_pointer);
    }
    if (__builtin_setjmp(after_run)) rewind_process();
    enum watch ability = settings.restore ? TRACKING : WATCHING;
    for (u32 runs = 1;; runs++) {
        await_input();
        struct run *run = begin_run();
        watch = ability;
        if (!harness) {
            offer_input(shared->inputs + run->offset, run->size);
            __builtin_longjmp(after_prelude, 1);
        }
        if (shared->batch.asks & MUTATE) make_mutant(run);
        blocks_kept = 0;
        call_harness(run);
        ability = watch;
        watch = IDLE;
        record_run(blocks_kept > 0 ? KEPT_MEMORY : EXITED, 0);
        bool leaky = runs % RUNS_BETWEEN_HEAP_CHECKS == 0 && heap_growth() > MAX_HARNESS_HEAP;
        if (ability == TRACKING && leaky) rewind_process();
    }
}

static void reap(int child) {
    struct batch *batch = &shared->batch;
    int status = 0;
    while (SYS(wait4, child, &status) == -EINTR) continue;
    if (batch->turn != settings.server || !batch->running) {
        if (WIFEXITED(status) && WEXITSTATUS(status) == GAVE_UP) give_up("");
        return;
    }
    if (batch->cut) record_run(CUT, 0);
    else if (WIFSIGNALED(status)) record_run(SIGNALLED, WTERMSIG(status));
    else record_run(EXITED, WEXITSTATUS(status));
    // What the run left behind must not count towards the next, so Python gets its turn to kill it.
    long left;
    while ((left = SYS(wait4, -1, 0, WNOHANG)) > 0) continue;
    if (left == 0) batch->count = batch->next;
}

// Returns only in a child, with the target's own signal settings.
static void fork_on_request(void) {
    struct sigaction on_hangup = {.sa_handler = end_everything}, on_child = {.sa_handler = SIG_DFL}, own[2];
    u64 all_but_hangup = ~(1ul << (SIGHUP - 1)), own_mask;
    if (settings.restore) save_descriptors();
    SYS(rt_sigprocmask, SIG_SETMASK, &all_but_hangup, &own_mask, 8);
    sigaction(SIGHUP, &on_hangup, &own[0]);
    sigaction(SIGCHLD, &on_child, &own[1]);
    for (;;) {
        await_input();
        if (settings.reuse) refuel(INT64_MAX);  // for the target's fork handlers
        else begin_run();
        int child = fork();
        if (child == 0) break;
        if (child < 0) give_up("winze's runtime cannot fork\n");
        shared->batch.child = child;
        shared->batch.children++;
        reap(child);
    }
    sigaction(SIGHUP, &own[0], NULL);
    sigaction(SIGCHLD, &own[1], NULL);
    SYS(rt_sigprocmask, SIG_SETMASK, &own_mask, 0, 8);
}

static _Noreturn void serve_after_prelude(u8 *stack_pointer) {
    fork_on_request();
    run_many(stack_pointer - STALE_STACK);
}

// So that a variable which the program forgets to set holds the same in every run and every mode.
static __attribute__((noinline)) void clear_stack(void) { zero(__builtin_alloca(STALE_STACK), STALE_STACK); }

// Called inside one of the program's system calls, to which it returns once for every run.
void end_prelude(void) {
    static u8 own_stack[1 << 16] __attribute__((aligned(16)));  // the program's is put back under its feet
    static struct vector_state vectors;
    save_vectors(&vectors);
    forget_start();
    watch = IDLE;
    prelude_clock_reads = clock_reads;
    if (!__builtin_setjmp(after_prelude)) call_on_stack(serve_after_prelude, own_stack + sizeof own_stack);
    restore_vectors(&vectors);
}

int serve(int argc, char **argv, char **environment) {
    int (*watch_heap)(void *, void *) = dlsym(RTLD_DEFAULT, "__sanitizer_install_malloc_and_free_hooks");
    if (harness && watch_heap && settings.probed) watch_heap(count_block, uncount_block);
    if (settings.check_leaks) check_leaks = dlsym(RTLD_DEFAULT, "__lsan_do_recoverable_leak_check");
    is_reporting = dlsym(RTLD_DEFAULT, "__asan_report_present");
    dlerror(), dlerror();  // the second call frees the message of a failed look-up
    if (harness && initialize_harness) initialize_harness(&argc, &argv);
    if (settings.record_stacks) record_stacks();
    if (settings.probed) mark_fault_places();
    forget_start();
    SYS(prctl, PR_SET_CHILD_SUBREAPER, 1);
    SYS(write, CONTROL_FD, "", 1);
    if (settings.restore && !harness) {
        await_input();
        clear_stack();
        watch = PRELUDE;
        if (!settings.prelude) end_prelude();
        exit(target_main(argc, argv, environment));
    }
    fork_on_request();
    if (settings.reuse) run_many(stack_base);
    SYS(close, CONTROL_FD);
    offer_input(shared->inputs + current_run()->offset, current_run()->size);
    make_files_real();
    watch = WATCHING;
    if (harness) run_harness_once();
    clear_stack();
    return target_main(argc, argv, environment);
}
