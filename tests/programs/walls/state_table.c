// corpus: [b"u1", b"u2d1", b"d2"]
#include "common.h"

static char *table;

static APART void define(void) { table = strdup("defined"); }

static APART void use(void) {
    if (table == NULL)  // wall: state
        return;
    behind();
}

int main(void) {
    INPUT(data, size);
    for (size_t i = 0; i + 1 < size; i += 2) {
        if (data[i] == 'd') define();
        if (data[i] == 'u') use();
    }
    return 0;
}
