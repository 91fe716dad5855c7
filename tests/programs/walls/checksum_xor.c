// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    uint8_t parity = 0;
    if (size < 6) return 1;
    for (size_t i = 0; i + 1 < size; i++) parity ^= data[i];
    if (parity != data[size - 1]) return 1;  // wall: checksum
    behind();
    return 0;
}
