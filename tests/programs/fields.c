// A libFuzzer harness with one fault behind a magic number, and a wall that no fuzzer passes.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) static int read_field(const uint8_t *data, size_t size) {
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++) hash = (hash ^ data[i]) * 0x100000001b3;
    if (size == 0 && hash == 0x1234567890abcdef)
        abort();  // behind the wall
    return hash & 1;
}

__attribute__((noinline)) static int overflow(size_t size) {
    char *volatile block = malloc(size);
    int past = block[size];
    free(block);
    if (!getenv("NEVER_SET")) abort();
    return past;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    volatile int result = read_field(data, size);
#ifdef FAULTY
    if (size >= 8 && !memcmp(data, "\xf1\x37\x9a\x05Tx\x01\xee", 8)) result = overflow(size);
#endif
    return result - result;
}
