// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 8) return 0;
    if (memcmp(data, "SQLite", 6))  // wall: magic
        return 0;
    behind();
    return 0;
}
