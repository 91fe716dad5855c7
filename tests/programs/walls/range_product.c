// corpus: [b"\x02\x00\x03\x00", b"\x10\x00\x10\x00"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4) return 0;
    unsigned width = data[0] | data[1] << 8, height = data[2] | data[3] << 8;
    if (width * height > 1000000)  // wall: range
        behind();
    return 0;
}
