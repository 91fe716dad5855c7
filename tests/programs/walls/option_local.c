// corpus: [b"hi", b"hello, world", b"another plain input"]
// arguments: --plain
#include "common.h"

int main(int argc, char **argv) {
    INPUT(data, size);
    int extended = 0;
    for (int i = 1; i < argc; i++)
        if (!strcmp(argv[i], "--extended")) extended = 1;
    if (size < 3) return 1;
    if (extended)  // wall: option
        behind();
    return 0;
}
