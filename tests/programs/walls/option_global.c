// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int experimental;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 2 && data[0] && experimental)  // wall: option
        behind();
    return 0;
}
