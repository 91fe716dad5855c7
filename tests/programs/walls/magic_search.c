// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    if (size && strstr((char *)data, "<!DOCTYPE"))  // wall: magic
        behind();
    return 0;
}
