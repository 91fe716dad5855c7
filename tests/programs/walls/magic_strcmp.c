// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    data[strcspn((char *)data, "\n")] = 0;
    if (size && strcmp((char *)data, "open sesame") == 0) {  // wall: magic
        behind();
    }
    return 0;
}
