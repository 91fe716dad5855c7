/* Walls of several kinds, with more or less code behind each. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int sink;

#define STEP(n) if (sink == n) puts(#n);
#define FOUR(n) STEP(n##1) STEP(n##2) STEP(n##3) STEP(n##4)
#define ROOM static __attribute__((noinline)) void

ROOM inner(void) { FOUR(1) FOUR(2) }
ROOM large(void) { inner(); }
ROOM small(void) { FOUR(3) }
ROOM setting(void) { FOUR(4) FOUR(5) FOUR(6) }
ROOM recover(void) { FOUR(7) FOUR(8) FOUR(9) FOUR(10) }

int main(void) {
    char *data = calloc(1, 64);
    if (!data)  // no memory
        return recover(), 1;
    if (!fread(data, 1, 63, stdin))  // empty
        return puts("nothing");
    if (data[0] == '!')  // abort
        abort();
    if (getenv("ROOMS_SETTING"))  // a setting
        setting();
    if (data[1] == '#')  // small room
        small();
    if (strcmp(data + 7, "LARGE") == 0)  // large room
        large();
    return 0;
}
