// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    if (size < 4) return 1;
    if (data[3] & 0x80)  // wall: magic
        behind();
    return 0;
}
