// A harness that uses the corners of libFuzzer's interface. Macros choose which.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static volatile int ready, sink;
static void *volatile kept;

int LLVMFuzzerInitialize(int *argc, char ***argv) { return (void)argc, (void)argv, ready++, 0; }

// The seal is hashed again before it is compared, so that no compare reveals it.
static uint64_t seal_of(const uint8_t *data, size_t size) {
    uint64_t hash = 1;
    while (size--) hash = (hash ^ *data++) * 0x9e3779b97f4a7c15;
    return hash;
}

#ifdef SEALED
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max, unsigned seed) {
    (void)seed;
    size = LLVMFuzzerMutate(data + 8, size < 8 ? 0 : size - 8, max - 8);
    *(uint64_t *)data = seal_of(data + 8, size);
    return size + 8;
}
#endif

__attribute__((noinline)) static void wear(void) {
    static int uses;
    if (++uses == 200) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (ready != 1) abort();
#if defined SEALED
    if (size < 10 || seal_of((uint8_t *)&(uint64_t){*(uint64_t *)data ^ seal_of(data + 8, size - 8)}, 8) != seal_of((uint8_t[8]){0}, 8)) return 0;
    if (data[8] == 'A' && ++sink && data[9] == 'B') abort();
#elif defined WEARS_OUT
    if (size && data[0] == 'w') wear();
#else
    if (size > 8) sink += 2;
    if (size && data[0] == 'n') return size > 1 && data[1] == 'o' ? (sink++, -1) : -1;
    if (size && data[0] == 'y') sink++;
    if (size < 12) return 0;
    if (!memcmp(data, "please abort", 12)) abort();
    if (!memcmp(data, "please fault", 12)) *(volatile int *)kept = 1;
    if (!memcmp(data, "please stall", 12)) while (ready) continue;
    if (!memcmp(data, "please hoard", 12)) for (;;) memset(kept = malloc(1 << 20), 1, 1 << 20);
#endif
    return 0;
}
