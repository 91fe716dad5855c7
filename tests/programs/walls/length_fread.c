// corpus: [b"hi", b"hello, world", b"another plain input"]
// arguments: @@
#include "common.h"

int main(int argc, char **argv) {
    char header[96];
    FILE *file = fopen(argv[argc - 1], "rb");
    if (fread(header, sizeof header, 1, file) != 1)  // wall: length
        return 1;
    behind();
    return 0;
}
