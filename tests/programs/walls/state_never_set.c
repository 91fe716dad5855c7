// corpus: [b"\x03\x03", b"\x02\x03", b"\x00"]
#include "common.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { IDLE, OPEN, READY } phase = IDLE;
    for (size_t i = 0; i < size; i++) {
        switch (data[i]) {
        case 1: phase = OPEN; puts("open"); break;
        case 2: phase = phase == OPEN ? READY : IDLE; break;
        case 3:
            puts("go");
            if (phase == READY)  // wall: state
                behind();
        }
    }
    return 0;
}
