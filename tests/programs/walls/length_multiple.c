// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 3 || size % 16 != 0)  // wall: length
        return 0;
    sink = data[15];
    behind();
    return 0;
}
