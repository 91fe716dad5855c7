// corpus: [b"1234567890123456", b"4000000000000001"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    int sum = 0;
    if (size < 16) return 1;
    for (int i = 0; i < 16; i++) {
        int digit = (data[i] & 15) * (2 - i % 2);
        sum += digit > 9 ? digit - 9 : digit;
    }
    if (sum % 10 == 0)  // wall: checksum
        behind();
    return 0;
}
