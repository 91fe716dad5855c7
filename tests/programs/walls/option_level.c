// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    const char *text = getenv("WALL_LEVEL");
    int level = text ? atoi(text) : 0;
    if (size) sink = data[0];
    if (level > 2)  // wall: option
        behind();
    return 0;
}
