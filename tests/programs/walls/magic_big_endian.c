// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 6) return 0;
    uint32_t tag = (uint32_t)data[2] << 24 | data[3] << 16 | data[4] << 8 | data[5];
    if (tag != 0x49484452) return 0;  // wall: magic
    behind();
    return 0;
}
