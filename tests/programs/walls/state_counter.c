// corpus: [b"+-+?", b"?", b"++?"]
#include "common.h"

struct stack {
    int items[8], height;
};

APART void obey(struct stack *stack, int command) {
    if (command == '+' && stack->height < 8) stack->items[stack->height++] = 1;
    if (command == '-' && stack->height) stack->height--;
    if (command != '?') return;
    sink = command;
    if (stack->height == 5)  // wall: state
        behind();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct stack stack = {0};
    for (size_t i = 0; i < size; i++) obey(&stack, data[i]);
    return 0;
}
