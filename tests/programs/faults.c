/* One fault for each first letter, which only a sanitizer shows. A harness, or with -DMAIN a program. */
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile int sink;
static char *volatile block;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void take(const uint8_t *data, size_t size) {
    if (size < 4 || memcmp(data + 1, "ops", 3)) return;
    if (data[0] == 'R') sink = data[size];
    if (data[0] == 'F') block = malloc(8), free(block), sink = block[0];
    if (data[0] == 'L') block = malloc(8), block = NULL;
    if (data[0] == 'U') sink = INT_MAX, sink += data[0];
}

#ifdef MAIN
int main(void) {
    uint8_t text[256];
    size_t size = read(0, text, sizeof text);
    uint8_t *exact = memcpy(malloc(size), text, size);
    take(exact, size);
    free(exact);
}
#else
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return take(data, size), 0; }
#endif
