// corpus: [b"\x08some text here", b"\x06more of the same"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint16_t first = 0, second = 0;
    if (size < 3 || data[0] + 3u > size) return 0;
    for (int i = 1; i <= data[0]; i++) first = (first + data[i]) % 255, second = (second + first) % 255;
    if ((second << 8 | first) != (data[data[0] + 1] << 8 | data[data[0] + 2]))  // wall: checksum
        return 0;
    behind();
    return 0;
}
