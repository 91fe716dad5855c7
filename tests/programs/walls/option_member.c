// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

struct settings {
    long limit;
    int recover;
};

APART void parse(const struct settings *settings, const uint8_t *data, size_t size) {
    if (size < 3 || data[0] == 'a') return;
    if (settings->recover)  // wall: option
        behind();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct settings settings = {.limit = 100, .recover = 0};
    parse(&settings, data, size);
    return 0;
}
