// corpus: [b"12", b"4711", b"-5"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    if (size && atoi((char *)data) == 31337)  // wall: magic
        behind();
    return 0;
}
