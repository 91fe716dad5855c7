// corpus: [b"UO", b"O.", b"U..", b".C"]
#include "common.h"

static int opened;

static APART void obey(int command) {
    if (command == 'O') opened = 1;
    if (command == 'C') opened = 0;
    if (command != 'U') return;
    if (opened)  // wall: state
        behind();
}

int main(void) {
    INPUT(data, size);
    for (size_t i = 0; i < size; i++) obey(data[i]);
    return 0;
}
