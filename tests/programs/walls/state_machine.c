// corpus: [b"ABx", b"CAB", b"BCA", b"AC"]
#include "common.h"

static APART int advance(int stage, int letter) { return letter == 'A' + stage ? stage + 1 : stage; }

int main(void) {
    INPUT(data, size);
    int stage = 0;
    for (size_t i = 0; i < size; i++) stage = advance(stage, data[i]);
    if (stage == 3)  // wall: state
        behind();
    return 0;
}
