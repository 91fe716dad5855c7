// escape_sanitized FAULT: commit one fault, which a sanitizer must be able to report from inside confinement.
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *volatile block;
static volatile int number = INT_MAX;

static void *work(void *fault) {
    if (!strcmp(fault, "race")) number = 1;
    if (!strcmp(fault, "leak"))
        for (int i = 0; i < 10; i++) block = malloc(8);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, argv[1]);
    if (!strcmp(argv[1], "race")) {
        usleep(20000);
        number = 2;
    }
    pthread_join(thread, NULL);
    block = malloc(8);
    if (!strcmp(argv[1], "overflow")) return block[8];
    if (!strcmp(argv[1], "arithmetic")) number += argc;
    if (!strcmp(argv[1], "uninitialized") && block[0]) return 1;
    if (!strcmp(argv[1], "abort")) abort();
    return 0;
}
