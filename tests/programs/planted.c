// Eight bugs. The first byte picks a road, the second a bug and the third a variation, so that each bug
// is reached in many ways. -DFIXED mends the division.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
static volatile int sink, zero;
static unsigned char text[256];

APART void write_null(void) { *(volatile int *)(long)zero = 1; }

APART void read_far(int how) { sink = ((volatile int *)text)[(1L << 36) + how]; }

APART void divide(int how) {
#ifndef FIXED
    sink = (how + 2) / zero;
#endif
}

APART void check(int how) { assert(how < 0); }

APART void call_nowhere(void) {
    ((void (*)(void))(long)zero)();
    sink++;
}

APART void copy_to_constant(int how) {
    static char *volatile constant = "constant";
    memcpy(constant, text, 4 + how % 4);
    sink++;
}

APART int leaf(int how) {
    volatile char room[200];
    return room[how % 200] = 1;
}
APART int descend(int how);
APART int left(int how) { return descend(how) + leaf(how); }
APART int right(int how) { return leaf(how) + descend(how); }
APART int descend(int how) { return sink < 0 ? 0 : (how & 1 ? left(how) : right(how)) + sink; }

APART void idle(int how) { sink = how; }
APART void spin(int how) {
    while (!zero) {
        if (how & 1) idle(how);
        sink++;
    }
}

APART void choose(int bug, int how) {
    if (bug == 'a') write_null();
    if (bug == 'b') read_far(how);
    if (bug == 'c') divide(how);
    if (bug == 'd') check(how);
    if (bug == 'e') call_nowhere();
    if (bug == 'f') copy_to_constant(how);
    if (bug == 'g') sink = descend(how);
    if (bug == 'h') spin(how);
    sink++;
}

APART void high_road(void) { choose(text[1], text[2]), sink++; }
APART void low_road(void) { choose(text[1], text[2] + 1), sink++; }
APART void long_road(int steps) { steps ? long_road(steps - 1) : high_road(), sink++; }

int main(int argc, char **argv) {
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : stdin;
    if (fread(text, 1, sizeof text, file) < 3) return 1;
    if (text[0] == 'H') high_road();
    if (text[0] == 'L') low_road();
    if (text[0] == 'W') long_road(text[2] & 3);
    return 0;
}
