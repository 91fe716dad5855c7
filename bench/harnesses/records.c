// Reads records of a type, a length and that many bytes. It crashes at the third of three rare types, in order.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    static unsigned char content[256];
    for (int type, length, wanted = 1; (type = getchar()) != EOF && (length = getchar()) != EOF;) {
        if (fread(content, 1, length, stdin) != (size_t)length) return 1;
        if (type == wanted && length >= 2 && content[0] == '#' && ++wanted == 4) abort();
    }
}
