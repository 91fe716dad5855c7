// corpus: [b"a", b"b", b"c", b"d", b"f", b"g", b"z"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    switch (data[0]) {  // wall: magic
    case 'a': puts("add"); break;
    case 'b': sink = size; break;
    case 'c': sink += 3; break;
    case 'd': putchar('d'); break;
    case 'e': behind(); break;  // or
    case 'f': sink *= 5; break;
    case 'g': return 2;
    }
    return 0;
}
