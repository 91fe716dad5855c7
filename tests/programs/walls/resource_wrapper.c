// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

struct node {
    size_t size;
};

APART struct node *new_node(size_t size) {
    struct node *node = calloc(1, sizeof *node);
    if (node == NULL) return NULL;  // or
    node->size = size;
    return node;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct node *node = new_node(size);
    if (node == NULL) {  // wall: resource
        behind();
        return 0;
    }
    sink = node->size + !data;
    free(node);
    return 0;
}
