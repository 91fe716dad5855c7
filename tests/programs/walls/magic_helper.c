// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

static int is_header(const unsigned char *data) {
    return (data[0] | data[1] << 8) == 0x8b1f;  // or
}

int main(void) {
    INPUT(data, size);
    if (size > 3 && is_header(data))  // wall: magic
        behind();
    return 0;
}
