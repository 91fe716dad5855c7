// corpus: [b"hello, world", b"key and more", b"keyhole"]
#include "common.h"

static APART int matches(const unsigned char *data) {
    static const char key[] = "keystone";
    for (int i = 0; key[i]; i++)  // or
        if (data[i] != key[i]) return 0;  // or
    return 1;
}

int main(void) {
    INPUT(data, size);
    if (size && matches(data))  // wall: magic
        behind();
    return 0;
}
