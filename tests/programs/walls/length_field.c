// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4) return 0;
    size_t declared = data[0] | data[1] << 8;
    if (declared != size - 2)  // wall: length
        return 0;
    behind();
    return 0;
}
