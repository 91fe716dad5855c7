// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

static int tracing;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    tracing = getenv("WALL_TRACE") != NULL;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size) sink = data[0];
    if (tracing)  // wall: option
        behind();
    return 0;
}
