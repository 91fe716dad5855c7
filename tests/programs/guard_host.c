// Small jobs for the guard's tests, chosen by the first argument.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef PLUG_IN
void enter(void) { syscall(SYS_getpriority, 0, 0), puts("plug-in"); }
#else
static void report(int number) { _exit(number); }

int main(int argc, char **argv) {
    if (argc < 2) return 1;
#ifdef OPENS
    void *library = dlopen(argv[1], RTLD_LAZY);
    ((void (*)(void))dlsym(library, "enter"))();
    dlclose(library);
#endif
    if (!strcmp(argv[1], "nest")) {
        char left[16];
        sprintf(left, "%d", atoi(argv[2]) - 1);
        return atoi(argv[2]) ? execl(argv[0], argv[0], "nest", left, NULL) : puts("bottom") < 0;
    }
    if (!strcmp(argv[1], "start")) {
        int status;
        if (!fork()) _exit(execv(argv[2], argv + 2));
        return wait(&status) < 0 || status;
    }
    if (!strcmp(argv[1], "busy")) {  // enough calls for the fast loop to take over, then another program
        for (int i = 0; i < 3000; i++) getppid(), access("/", F_OK);
        return argv[2] ? execv(argv[2], argv + 2) : 0;
    }
    if (!strcmp(argv[1], "wait")) {
        signal(SIGTERM, report);
        printf("%d\n", getpid()), fflush(stdout);
        fclose(stdout);
        while (getchar() != EOF) {}
    }
    return 0;
}
#endif
