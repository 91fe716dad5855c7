// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 300) return 0;  // wall: length
    sink = data[299];
    behind();
    return 0;
}
