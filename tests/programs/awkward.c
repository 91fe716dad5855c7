// Control flow that is hard on a rewriter. It prints what each part computed.
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))

APART static unsigned with_switch(unsigned value, unsigned choice) {
    switch (choice) {
    case 0: value += 7; __attribute__((fallthrough));
    case 1: return value * 3;
    case 2: return value >> 1;
    case 3: return value ^ 0x55;
    case 4: value -= 9; __attribute__((fallthrough));
    case 5: return ~value;
    case 7: return value % 1000;
    default: return value + choice;
    }
}

APART static long with_computed_goto(const char *program) {
    static void *const by_address[] = {&&stop, &&add, &&twice, &&far};
    static const int by_distance[] = {&&stop - &&stop, &&negate - &&stop};
    long value = 1;
    goto *by_address[*program++ & 3];
add:
    value += 5;
    goto *by_address[*program++ & 3];
twice:
    value *= 2;
    goto *by_address[*program++ & 3];
far:
    goto *(&&stop + by_distance[*program++ & 1]);
negate:
    value = -value;
    goto *by_address[*program++ & 3];
stop:
    return value;
}

// A leaf keeps its locals below the stack pointer, where a probe must not push.
APART static int with_red_zone(int seed) {
    volatile int cells[24];
    for (int i = 0; i < 24; i++) cells[i] = i % 3 ? seed + i : -i;
    int sum = 0;
    for (int i = 0; i < 24; i++) sum += cells[i] > 0 ? cells[i] : 1;
    return sum;
}

APART static long double with_floats(int count, ...) {
    va_list values;
    va_start(values, count);
    long double sum = 0;
    while (count--) {
        double value = va_arg(values, double);
        if (value > 1.5 || value != value) sum += value / 3.0L;
    }
    va_end(values);
    return sum;
}

static sigjmp_buf escape;

APART static void descend(int depth) {
    if (!depth) siglongjmp(escape, 42);
    descend(depth - 1);
    puts("not reached");
}

static volatile sig_atomic_t ticks, traps;
static void on_tick(int number) { ticks += with_switch(number, ticks & 7) != 12345; }
static void on_trap(int number) { traps += number; }
static void on_fault(int number) { siglongjmp(escape, number); }

static void with_signals(void) {
    static char stack[1 << 16];
    sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
    int *volatile nowhere = NULL;
    if (sigsetjmp(escape, 1) == SIGSEGV) puts("recovered");
    else *nowhere = 1;

    signal(SIGTRAP, on_trap);
    __asm__ volatile("int3");
    printf("trapped %d\n", traps);

    // Signals arrive in the middle of probes.
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    int wrong = 0, right = with_red_zone(5);
    for (volatile int seed = 5; ticks < 200;) wrong += with_red_zone(seed) != right;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("interrupted %d %d\n", right, wrong);
}

static __thread unsigned own;
static void tidy(void *note) { puts(note); }

static void *churn(void *seed) {
    own = (size_t)seed;
    for (unsigned i = 0; i < 50000; i++) own = with_switch(own, i % 9);
    return (void *)(size_t)own;
}

static void *linger(void *note) {
    pthread_cleanup_push(tidy, note);
    for (;;) pause();
    pthread_cleanup_pop(0);
    return NULL;
}

static void with_threads(void) {
    pthread_t threads[5];
    for (size_t i = 0; i < 4; i++) pthread_create(&threads[i], NULL, churn, (void *)i);
    for (int i = 0; i < 4; i++) {
        void *result;
        pthread_join(threads[i], &result);
        printf("thread %zu\n", (size_t)result);
    }
    pthread_create(&threads[4], NULL, linger, "cancelled");
    pthread_cancel(threads[4]);
    pthread_join(threads[4], NULL);
}

static ucontext_t outer, inner;

static void coroutine(void) {
    for (int i = 0; i < 2; i++) printf("yield %d\n", i), swapcontext(&inner, &outer);
}

static void with_contexts(void) {
    static char stack[1 << 17];
    getcontext(&inner);
    inner.uc_stack = (stack_t){stack, 0, sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, coroutine, 0);
    for (int i = 0; i < 3; i++) swapcontext(&outer, &inner);
}

static void with_children(void) {
    int status;
    fflush(stdout);
    if (!fork()) _exit(with_switch(9, 2));
    wait(&status);
    printf("forked %d\n", WEXITSTATUS(status));
    if (!vfork()) _exit(6);
    wait(&status);
    printf("vforked %d\n", WEXITSTATUS(status));
}

static int descending(const void *a, const void *b) { return *(char *)b - *(char *)a; }
static void farewell(void) { puts("farewell"); }

int main(void) {
    unsigned value = 1;
    for (unsigned i = 0; i < 1000; i++) value = with_switch(value, i % 11);
    printf("switch %u\n", value);
    printf("goto %ld\n", with_computed_goto("\1\2\3\1\1\2\2\3\0"));
    printf("floats %.12Lf\n", with_floats(4, 1.0, 2.0, 0.5, 8.25));
    char letters[] = "rewritten";
    qsort(letters, strlen(letters), 1, descending);
    puts(letters);
    if (sigsetjmp(escape, 0) == 42) puts("jumped");
    else descend(10);
    with_signals();
    with_threads();
    with_contexts();
    with_children();
    atexit(farewell);
    return 7;
}
