// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint32_t width;
    if (size < 4) return 0;
    memcpy(&width, data, 4);
    if (width > 1000 && width < 1010)  // wall: range
        behind();
    return 0;
}
