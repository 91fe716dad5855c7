// corpus: [b"(a)", b"((a)(b))", b"text"]
#include "common.h"

int main(void) {
    INPUT(data, size);
    int depth = 0;
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '(') depth++;
        if (data[i] == ')') depth--;
        if (depth > 12) {  // wall: state
            behind();
            break;
        }
    }
    return 0;
}
