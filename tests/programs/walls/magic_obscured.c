// corpus: [b"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    uint32_t word;
    if (size < 4) return 1;
    memcpy(&word, data, 4);
    if ((word ^ 0x5a5a5a5a) * 3 + 7 == 0x13579bdf)  // wall: magic
        behind();
    return 0;
}
