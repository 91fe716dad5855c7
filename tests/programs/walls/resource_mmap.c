// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

#include <sys/mman.h>

int main(void) {
    INPUT(data, size);
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)  // wall: resource
        behind();
    else
        memcpy(page, data, size);
    return 0;
}
