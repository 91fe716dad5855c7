// Take a path through loops, a switch and rare branches, without a call on the way, and then print its lines.
#include <stdio.h>

static int path[4096];

// The jump makes the step start a block.
#define STEP \
    __asm__ volatile("jmp 1f; 1: movl %1, (%0); add $4, %0" : "+r"(next) : "i"(__LINE__) : "memory", "cc");

__attribute__((noinline)) static int *wander(int *next, unsigned state) {
    for (int round = 0; round < 40; round++) {
        state = state * 1103515245 + 12345;
        switch (state >> 16 & 7) {
        case 0:
            STEP
            break;
        case 1:
            STEP
            continue;
        case 2:
            for (unsigned rest = state >> 28; rest; rest--)
                STEP
            break;
        case 4:
            STEP
            __attribute__((fallthrough));
        case 5:
            STEP
            break;
        case 7:
            STEP
        }
        if (__builtin_expect(state >> 29 == 3, 0))
            STEP
        if (state >> 12 & 1)
            STEP
    }
    return next;
}

int main(int argc, char **argv) {
    (void)argv;
    for (int *step = path, *end = wander(path, argc); step < end; step++) printf("%d\n", *step);
}
