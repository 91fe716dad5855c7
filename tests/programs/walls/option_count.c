// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(int argc, char **argv) {
    INPUT(data, size);
    if (argc > 2 && size)  // wall: option
        behind();
    return 0;
}
