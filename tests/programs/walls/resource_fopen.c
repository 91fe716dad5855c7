// corpus: [b"hi", b"hello, world", b"another plain input"]
// arguments: @@
#include "common.h"

int main(int argc, char **argv) {
    FILE *file = fopen(argv[argc - 1], "rb");
    if (!file) {  // wall: resource
        behind();
        return 1;
    }
    return fgetc(file) == 'h';
}
