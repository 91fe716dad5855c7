/* habits HABIT [FILE]: exits with its input's sum modulo 100, unless an earlier run has left a trace. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WRONG = 111 };
static unsigned char data[4096];
static long size;
static int runs, result, big[1 << 18];

static void *add_up(void *unused) {
    for (long i = 0; i < size; i++) result = (result + data[i]) % 100;
    return unused;
}

static void leave(void) { _exit(runs++ == 1 ? result : WRONG); }
static void steal_child(int signal) { wait(&signal); }

int main(int argc, char **argv) {
#define HABIT(name) (!strcmp(argv[1], name))
    int own = open(argv[0], O_RDONLY);
    char *early = malloc(4 << 20), magic[4];
    if (read(own, magic, 1) != 1) return WRONG;
    if (HABIT("handles-children")) signal(SIGCHLD, steal_child);
    if (HABIT("ignores-children")) signal(SIGCHLD, SIG_IGN);
    int input = argc > 2 ? open(argv[2], O_RDONLY) : 0;
    struct stat facts;
    if (HABIT("maps") && !fstat(input, &facts) && (size = facts.st_size))
        memcpy(data, mmap(0, size, PROT_READ, MAP_PRIVATE, input, 0), size);
    else size = read(input, data, sizeof data);

    if (runs++ || big[size * 997 % (1 << 18)]++ || early[size]++ || fegetround() != FE_TONEAREST) return WRONG;
    fesetround(FE_UPWARD);
    if (HABIT("reads-on") && (read(own, magic, 3) != 3 || memcmp(magic, "ELF", 3))) return WRONG;
    if (HABIT("frees")) free(early);
    if (HABIT("grows") && !(early = realloc(early, 8 << 20))) return WRONG;
    if (HABIT("leaks") && (!memset(malloc(1 << 19), 1, 1 << 19) || open("/dev/null", O_RDONLY) != own + 1)) return WRONG;
    if (HABIT("closes") && (close(0) || close(1) || open("/dev/null", O_RDONLY) != 0)) return WRONG;
    if (HABIT("signals") && (signal(SIGUSR1, SIG_IGN) != SIG_DFL || umask(0777) == 0777)) return WRONG;
    if (HABIT("deletes") && unlink(argv[2])) return WRONG;
    if (HABIT("atexit")) return atexit(leave), add_up(NULL), WRONG;
    if (HABIT("threads")) {
        pthread_t thread;
        pthread_create(&thread, NULL, add_up, NULL);
        return pthread_join(thread, NULL) ? WRONG : result;
    }
    if (HABIT("forks") && fork()) return wait(&result), WEXITSTATUS(result);
    add_up(NULL);
    return result;
}
