// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    if (size == 137)  // wall: length
        behind();
    return 0;
}
