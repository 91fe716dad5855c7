// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size >= 4 && data[0] == 'F' && data[1] == 'U' && data[2] == 'Z' && data[3] == 'Z')  // wall: magic
        behind();
    return 0;
}
