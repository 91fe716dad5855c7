// corpus: [b"hi", b"a rather longer input than most"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size >= 16 && !memcmp(data, "0123456789abcdef", 16))  // wall: magic
        behind();
    return 0;
}
