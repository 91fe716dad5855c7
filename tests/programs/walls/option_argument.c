// corpus: [b"hi", b"hello, world", b"another plain input"]
// arguments: --lenient
#include "common.h"

int main(int argc, char **argv) {
    INPUT(data, size);
    if (size < 3) return 1;
    if (strcmp(argv[argc - 1], "--strict") == 0)  // wall: option
        behind();
    return 0;
}
