/* Each program here has one wall by construction: its corpus never reaches behind(), and the line that
   stops it is marked with its cause. A line marked "or" is another fair place to name for the same wall. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile int sink;

static APART void behind(void) {
    write(1, "behind\n", 7);
    if (sink == 1) puts("one");
    if (sink == 2) puts("two");
    if (sink == 3) puts("three");
    if (sink == 4) puts("four");
    if (sink == 5) puts("five");
    if (sink == 6) puts("six");
    if (sink == 7) puts("seven");
    if (sink == 8) puts("eight");
}

#define INPUT(data, size)          \
    unsigned char data[512] = {0}; \
    size_t size = fread(data, 1, sizeof data - 1, stdin)
