// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++) hash = (hash ^ data[i]) * 0x100000001b3;
    if (hash == 0x1234567890abcdef)  // wall: checksum
        behind();
    return 0;
}
