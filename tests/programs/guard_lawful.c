// Every hard but lawful thing that a C program does. The guard must stay silent. Each prints its name.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <pthread.h>
#include <pwd.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

#ifndef ROUNDS
#define ROUNDS 20
#endif

static char *self;
static sigjmp_buf back;
static volatile int count;
static int ends[2];

static void ask_parent(void) { getppid(); }
static void ask_group(void) { getpgrp(); }
static void (*volatile table[])(void) = {ask_parent, ask_group};

static void pointers(void) {
    for (int i = 0; i < 4; i++) table[i % 2]();
}

static void feed(int number) { CHECK(write(ends[1], &number, 1) == 1); }
static void tick(int number) { count += number > 0 && getuid() == geteuid(); }
static void leave(int number) { siglongjmp(back, number); }

static void signals(void) {
    static char other_stack[1 << 16];
    CHECK(!pipe(ends) && !sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL));
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = feed, .sa_flags = SA_RESTART | SA_ONSTACK}, NULL);
    ualarm(5000, 0);
    char byte;
    CHECK(read(ends[0], &byte, 1) == 1);

    signal(SIGALRM, SIG_IGN);  // a tracer still sees it, and the sleep resumes by restart_syscall
    ualarm(2000, 0);
    CHECK(!usleep(10000));

    signal(SIGALRM, tick);
    ualarm(500, 2000);
    while (count < 20) getppid();
    ualarm(0, 0);

    signal(SIGUSR1, leave);
    for (volatile int i = 0; i < 3; i++)
        if (!sigsetjmp(back, 1)) raise(SIGUSR1);
}

static __attribute__((noinline)) void descend(int depth) {
    char *room = alloca(depth + 1);
    CHECK(getcwd(room, 1) == NULL);
    if (!depth) siglongjmp(back, 1);
    if (count >= 0) descend(depth - 1);
    count++;
}

static __attribute__((noinline, noreturn, cold)) void give_up(void) { getpgrp(), siglongjmp(back, 1); }

static __attribute__((noinline)) void jumps(void) {
    if (!sigsetjmp(back, 0)) descend(20);
    getgid();
    if (!sigsetjmp(back, 0) && count >= 0) give_up();  // from a part that the compiler splits off
    getegid();
}

static void clean(void *unused) { count += !unused && getpgrp(); }
static void *sleeper(void *unused) {
    pthread_cleanup_push(clean, NULL);
    pause();
    pthread_cleanup_pop(0);
    return unused;
}
static void *worker(void *unused) {
    for (int i = 0; i < ROUNDS; i++) free(malloc(getppid() % 2 + (1 << 18)));
    pthread_exit(unused);
}

static void threads(void) {
    pthread_t all[4];
    for (int i = 0; i < 4; i++) CHECK(!pthread_create(&all[i], NULL, i ? worker : sleeper, NULL));
    CHECK(!setgid(getgid()));  // every thread repeats it
    pthread_cancel(all[0]);
    for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
}

static void reap(void) {
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

static void *replace(void *unused) {
    execl(self, self, "--quiet", unused, NULL);
    return NULL;
}

static void children(void) {
    if (!fork()) _exit(!getppid());
    reap();
    if (!vfork()) _exit(execl(self, self, "--quiet", NULL));
    reap();
    pid_t child;
    CHECK(!posix_spawn(&child, self, NULL, NULL, (char *[]){self, "--quiet", NULL}, environ));
    reap();
    if (!fork()) {
        pthread_t other;
        pthread_create(&other, NULL, replace, NULL);
        pause();
    }
    reap();
}

static __attribute__((noinline)) long by_number(long number) { return syscall(number) + count; }

static __attribute__((noinline)) long by_jump(void) { return syscall(SYS_geteuid); }

static void numbers(void) {
    by_jump();
    syscall(SYS_getegid);
    by_number(SYS_gettid);
    by_number(SYS_sched_yield);
}

static void vdso(void) {
    struct timespec now;
    CHECK(!clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now) && time(NULL) > 0);  // this clock needs the kernel
}

static void chosen(void) { getsid(0); }
static void (*choose(void))(void) { return chosen; }
void picked(void) __attribute__((ifunc("choose")));

#ifdef PLUG_INS
static void plug_ins(void) {
    iconv_t converter = iconv_open("EUC-JP", "UTF-8");
    char text[] = "\xe3\x81\x82", result[8], *in = text, *out = result;
    size_t left = 3, room = sizeof result;
    CHECK(converter != (iconv_t)-1 && iconv(converter, &in, &left, &out, &room) == 0);
    CHECK(getpwuid(0) && !getpwnam("no such user"));
    int (*by_name)(void) = dlsym(RTLD_DEFAULT, "munlockall");
    by_name();
}
#endif

#ifdef COROUTINES
static ucontext_t outer, inner;
static void coroutine(void) {
    for (int i = 0; i < 3; i++) getppid(), swapcontext(&inner, &outer);
}

static void coroutines(void) {
    static char stack[1 << 16];
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, coroutine, 0);
    for (int i = 0; i < 4; i++) swapcontext(&outer, &inner), getuid();
}
#endif

static __attribute__((constructor)) void before(void) { getpgid(0); }
static __attribute__((destructor)) void after(void) { getpriority(0, 0); }

#define RUN(name) name(), puts(#name), fflush(stdout)

int main(int argc, char **argv) {
    self = argv[0];
    if (argc > 1) return 0;
    RUN(pointers), RUN(signals), RUN(jumps), RUN(threads), RUN(children);
    RUN(numbers), RUN(vdso), RUN(picked);
#ifdef PLUG_INS
    RUN(plug_ins);
#endif
#ifdef COROUTINES
    RUN(coroutines);
#endif
}
