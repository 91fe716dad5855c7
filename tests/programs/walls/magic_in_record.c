// corpus: [b"\x01\x02ab\x02\x03xyz", b"\x03\x00\x02\x04abcd", b"\x02\x09"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (size_t at = 0; at + 2 <= size && at + 2 + data[at + 1] <= size; at += 2 + data[at + 1]) {
        if (data[at] != 2 || data[at + 1] < 2) continue;
        uint16_t version;
        memcpy(&version, data + at + 2, 2);
        if (version == 0x0314)  // wall: magic
            behind();
    }
    return 0;
}
