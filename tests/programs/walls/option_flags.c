// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

APART void parse(const uint8_t *data, size_t size, int flags) {
    if (size && flags & 1) sink = data[0] << 8;
    if (flags & 4)  // wall: option
        behind();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    parse(data, size, 1);
    return 0;
}
