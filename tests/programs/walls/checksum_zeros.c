// corpus: [b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint32_t hash = 5381, stored;
    if (size < 16) return 0;
    for (int i = 0; i < 12; i++) hash = hash * 33 + data[i];
    memcpy(&stored, data + 12, 4);
    if (hash == stored)  // wall: checksum
        behind();
    return 0;
}
