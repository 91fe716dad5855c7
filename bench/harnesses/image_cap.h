/* A few mutated bytes can ask for gigabytes of pixels, and one such run would eat the campaign. */
#include <stdbool.h>
#include <stdint.h>

#define MAX_PIXELS (1 << 20)

static inline bool too_large(uint64_t width, uint64_t height) { return width * height > MAX_PIXELS; }
