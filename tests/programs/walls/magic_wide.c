// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint64_t word;
    if (size < sizeof word) return 0;
    memcpy(&word, data, sizeof word);
    if (word == 0x0a1a0a0d474e5089) behind();  // wall: magic
    return 0;
}
