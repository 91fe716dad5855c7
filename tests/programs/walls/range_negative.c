// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    int16_t offset;
    if (size < 4) return 1;
    memcpy(&offset, data + 2, 2);
    if (offset < -20000)  // wall: range
        behind();
    return 0;
}
