// corpus: [b"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t difference = 0;
    if (size < 12) return 0;
    for (int i = 0; i < 12; i++) difference |= data[i] ^ "secret token"[i];
    if (difference == 0)  // wall: magic
        behind();
    return 0;
}
