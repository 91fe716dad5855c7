// corpus: [b"12", b"4711"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    long port = strtol((char *)data, NULL, 10);
    if (!size || port < 49152 || port > 65535)  // wall: range
        return 1;
    behind();
    return 0;
}
