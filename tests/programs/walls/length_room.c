// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4) return 0;
    const uint8_t *end = data + size, *body = data + 2;
    if (body + (data[0] << 8 | data[1]) > end)  // wall: length
        return 0;
    behind();
    return 0;
}
