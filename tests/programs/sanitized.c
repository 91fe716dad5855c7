// Faults that only a sanitizer sees, and others that it describes. The first byte chooses.
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
static volatile int sink;
static char *volatile kept;

APART void overflow(const uint8_t *data, size_t size) {
    kept = malloc(9);
    memcpy(kept, data, size % 16);  // no branch tells a size that is too large
    free(kept);
}

APART void use_freed(void) {
    free(kept = malloc(8));
    sink = *kept;
}

APART void leak(void) {
    kept = malloc(24);
    kept = NULL;
}

APART void wrap(int more) { sink = INT_MAX - 1 + more; }

APART int recurse(int depth) { return sink < 0 ? 0 : recurse(depth + 1) + sink; }

APART void hoard(void) {
    for (;;) memset(kept = malloc(1 << 20), 1, 1 << 20);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2) return 0;
    if (data[0] == 'o') overflow(data, size);
#ifndef ONLY_OVERFLOW
    if (data[0] == 'u') use_freed();
    if (data[0] == 'l') leak();
    if (data[0] == 'w') wrap(data[1]);
    if (data[0] == 'r') sink = recurse(0);
    if (data[0] == 'm') hoard();
#endif
    return 0;
}
