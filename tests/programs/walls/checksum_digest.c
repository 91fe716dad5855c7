// corpus: [b"hi", b"a digest, and then the text that it covers"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    unsigned char digest[20] = {0};
    if (size < 28) return 1;
    for (size_t i = 20; i < size; i++)
        for (int j = 0; j < 20; j++) digest[j] = digest[j] * 33 + data[i] * (2 * j + 1);
    if (memcmp(digest, data, sizeof digest + (sink != 0)) == 0)  // wall: checksum
        behind();
    return 0;
}
