/* Two checks: one hides a large function that only a table points to, the other hides almost nothing. */
#include <stdio.h>
#include <stdlib.h>

static volatile int sink;

#define STEP(n) if (sink == n) puts(#n);
#define TEN(n) STEP(n##0) STEP(n##1) STEP(n##2) STEP(n##3) STEP(n##4) STEP(n##5) STEP(n##6) STEP(n##7) STEP(n##8) STEP(n##9)

static void large(void) { TEN(1) TEN(2) }
static void small(void) { sink = 1; }
static __attribute__((noinline)) void shared(void) { TEN(3) TEN(4) TEN(5) }
static void (*const table[])(void) = {large, small};

int main(void) {
    int first = getchar();
    if (first == 'E') exit(1);
    if (first == 'L') {
        table[getchar() & 1]();
        shared();
    }
    if (getchar() == 'S') shared();
    return 0;
}
