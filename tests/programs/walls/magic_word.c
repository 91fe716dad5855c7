// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    uint32_t word;
    if (size < 8) return 1;
    memcpy(&word, data + 4, 4);
    if (word == 0xdeadbeef)  // wall: magic
        behind();
    return 0;
}
