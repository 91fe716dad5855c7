// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    char *copy = malloc(size + 1);
    if (!copy) {  // wall: resource
        behind();
        return 1;
    }
    memcpy(copy, data, size + 1);
    puts(copy);
    return 0;
}
