// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    if (fwrite(data, 1, size, stdout) != size)  // wall: resource
        behind();
    return 0;
}
