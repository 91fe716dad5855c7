// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

static uint32_t crc32(const uint8_t *data, size_t size) {
    uint32_t crc = ~0u;
    while (size--) {
        crc ^= *data++;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xedb88320 & -(crc & 1));
    }
    return ~crc;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint32_t stored;
    if (size < 8) return 0;
    memcpy(&stored, data + size - 4, 4);
    if (crc32(data, size - 4) != stored)  // wall: checksum
        return 0;
    behind();
    return 0;
}
