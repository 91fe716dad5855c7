// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

int main(void) {
    int count = 0;
    while (getchar() != EOF) count++;
    if (count > 200)  // wall: length
        behind();
    return 0;
}
