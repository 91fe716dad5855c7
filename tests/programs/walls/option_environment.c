// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    if (size && getenv("WALL_DEBUG"))  // wall: option
        behind();
    return 0;
}
