// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    uint8_t sum = 0;
    if (size < 6) return 1;
    for (size_t i = 1; i < size; i++) sum += data[i];
    if (sum == data[0])  // wall: checksum
        behind();
    return 0;
}
