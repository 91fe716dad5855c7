// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

static APART int is_intact(const uint8_t *data, size_t size) {
    uint32_t a = 1, b = 0;
    for (size_t i = 4; i < size; i++) a = (a + data[i]) % 65521, b = (b + a) % 65521;
    return (b << 16 | a) == ((uint32_t)data[0] << 24 | data[1] << 16 | data[2] << 8 | data[3]);  // or
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 8) return 0;
    if (!is_intact(data, size))  // wall: checksum
        return 0;
    behind();
    return 0;
}
