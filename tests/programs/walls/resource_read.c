// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    char data[64];
    ssize_t size = read(0, data, sizeof data);
    if (size < 0)  // wall: resource
        behind();
    return size > 5;
}
