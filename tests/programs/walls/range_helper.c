// corpus: [b"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"]
#include "common.h"

APART int is_within(int value, int low, int high) { return value >= low && value <= high; }  // or

int main(void) {
    INPUT(data, size);
    int32_t year;
    if (size < 4) return 1;
    memcpy(&year, data, 4);
    if (!is_within(year, 1970, 2038))  // wall: range
        return 1;
    behind();
    return 0;
}
