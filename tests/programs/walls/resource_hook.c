// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

void *(*allocate)(size_t) = malloc;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *copy = allocate(size + 1);
    if (copy == NULL) {  // wall: resource
        behind();
        return 0;
    }
    free(memcpy(copy, data, size));
    return 0;
}
