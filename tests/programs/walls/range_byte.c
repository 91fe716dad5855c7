// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    if (size > 2 && data[2] >= 240)  // wall: range
        behind();
    return 0;
}
