// corpus: [b"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"]
#include "common.h"

struct reader {
    const uint8_t *data;
    size_t size, at;
};

static APART unsigned take(struct reader *reader) { return reader->at < reader->size ? reader->data[reader->at++] : 0; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct reader reader = {data, size, 0};
    take(&reader);
    unsigned kind = take(&reader) << 8;
    kind |= take(&reader);
    if (kind == 0xffd8)  // wall: magic
        behind();
    return 0;
}
