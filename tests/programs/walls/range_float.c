// corpus: [b"1.5", b"250.25"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    double gamma = strtod((char *)data, NULL);
    if (size && gamma > 1e6)  // wall: range
        behind();
    return 0;
}
