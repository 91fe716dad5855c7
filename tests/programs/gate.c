/* A libFuzzer-style harness with no LLVMFuzzerInitialize, and a crash or a leak behind a word. */
#include <stdint.h>
#include <stdlib.h>

#ifdef LEAKS
static void *volatile kept;
#define abort() (kept = malloc(40), kept = NULL)
#endif

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const volatile uint8_t *text = data;
    if (size < 4 || text[0] != 'g' || text[1] != 'a') return 0;
    if (text[2] == 't' && text[3] == 'e') abort();
    return 0;
}
