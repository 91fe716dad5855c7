// corpus: [b"use", b"user", b"none"]
#include "common.h"

int ready;

static APART void use(void) {
    if (ready)  // wall: state
        behind();
}

int main(void) {
    INPUT(data, size);
    if (size >= 8 && !strncmp((char *)data + 4, "INIT", 4 + sink)) ready = 1;
    if (data[0] == 'u') use();
    return 0;
}
