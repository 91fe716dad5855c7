// A custom mutator for AFL++.
#include <stdint.h>
#include <stdlib.h>

void *afl_custom_init(void *afl, unsigned seed) { return (void)afl, (void)seed, malloc(1); }

size_t afl_custom_fuzz(void *own, uint8_t *data, size_t size, char **out, uint8_t *other, size_t other_size, size_t max) {
    *out = "BUG! from a library";
    return 19;
}

uint8_t afl_custom_queue_get(void *own, const char *name) { return 1; }
