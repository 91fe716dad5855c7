// corpus: [b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"]
#include "common.h"

static struct {
    uint32_t length, version;
} header;

int main(void) {
    if (read(0, &header, sizeof header) < 8) return 1;
    if (header.version == 0x20240229)  // wall: magic
        behind();
    return 0;
}
