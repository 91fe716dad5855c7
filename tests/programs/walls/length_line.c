// corpus: [b"short\n", b"a longer line\nand another\n"]
#include "common.h"

int main(void) {
    char line[256];
    if (!fgets(line, sizeof line, stdin)) return 1;
    if (strlen(line) > 100)  // wall: length
        behind();
    return 0;
}
