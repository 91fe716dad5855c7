// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

struct buffer {
    size_t room;
    char *bytes;
};

APART int reserve(struct buffer *buffer, size_t room) {
    buffer->bytes = realloc(buffer->bytes, room);
    if (!buffer->bytes) return -1;  // or
    buffer->room = room;
    return 0;
}

int main(void) {
    INPUT(data, size);
    static struct buffer buffer;
    if (reserve(&buffer, size + 1) != 0)  // wall: resource
        behind();
    else
        memcpy(buffer.bytes, data, size);
    return 0;
}
