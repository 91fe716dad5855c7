// escape_caps WHAT N: use up something, print a number when done, and wait. Everything here is bounded.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void *rest(void *unused) {
    sleep(20);
    _exit(unused != NULL);
}

static void done(long count) {
    dprintf(1, "%ld\n", count);
    rest(NULL);
}

static int done_in_clone(void *unused) {
    done(unused != NULL);
    return 0;
}

static void touch(long megabytes) {
    size_t size = megabytes << 20;
    memset(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size);
}

static void *touch_alone(void *megabytes) {
    usleep(20000);
    touch((long)megabytes);
    done(0);
    return NULL;
}

static void fill_megabyte(int fd) {
    static char block[1 << 20];
    if (write(fd, block, sizeof block) < 0) exit(errno);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    const char *what = argv[1];
    long n = atol(argv[2]), count = 0;
    pthread_t thread;
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    if (!strcmp(what, "children")) {
        for (pid_t pid; count < n && (pid = fork()) >= 0; count++)
            if (!pid) rest(NULL);
    } else if (!strcmp(what, "one-by-one")) {
        for (pid_t pid; count < n && (pid = fork()) >= 0; count++, wait(NULL))
            if (!pid) _exit(0);
    } else if (!strcmp(what, "tree")) {  // at most 2**n processes
        pid_t first = getpid();
        for (long level = 0; level < n; level++) fork();
        if (getpid() != first) rest(NULL);
    } else if (!strcmp(what, "relay")) {  // always under a new id, n times
        if (!fork()) {
            while (count++ < n)
                if (fork() > 0) _exit(0);
            rest(NULL);
        }
        signal(SIGCHLD, SIG_IGN);
    } else if (!strcmp(what, "daemon")) {
        if (!fork()) {
            setsid();
            if (!fork()) done(getpid());
            _exit(0);
        }
        rest(NULL);
    } else if (!strcmp(what, "threads")) {
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 1 << 17);
        while (count < n && !pthread_create(&thread, &small, rest, NULL)) count++;
    } else if (!strcmp(what, "memory-each")) {  // in two processes, after the fork
        if (fork()) {
            touch(n);
            rest(NULL);
        }
        touch(n + 1);
    } else if (!strcmp(what, "memory-shared")) {  // in four, before the forks
        touch(n);
        for (int child = 0; child < 3; child++)
            if (!fork()) rest(NULL);
    } else if (!strcmp(what, "memory-one-space")) {
        static char stack[1 << 16] __attribute__((aligned(16)));
        touch(n);
        clone(done_in_clone, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
    } else if (!strcmp(what, "memory-after-main")) {
        pthread_create(&thread, NULL, touch_alone, (void *)n);
        pthread_exit(NULL);
    } else if (!strcmp(what, "memory-files")) {
        while (count++ < n) fill_megabyte(memfd_create("", 0));
    } else if (!strcmp(what, "deleted-files")) {
        while (count++ < n) {
            char name[4096];
            snprintf(name, sizeof name, "%s/XXXXXX", getenv("TMPDIR"));
            int fd = mkstemp(name);
            unlink(name);
            fill_megabyte(fd);
        }
    }
    done(count);
}
