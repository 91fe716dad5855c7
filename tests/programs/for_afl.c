// A target for AFL++'s compilers, in each of their styles. It crashes on "AB".
#include <stdlib.h>
#include <unistd.h>

static volatile int sink;

static void parse(const unsigned char *data, long size) {
    if (size >= 2 && data[0] == 'A' && ++sink && data[1] == 'B') abort();
}

#ifdef PERSISTENT
__AFL_FUZZ_INIT();
#endif

int main(void) {
#if defined DEFERRED || defined PERSISTENT
    __AFL_INIT();
#endif
#ifdef PERSISTENT
    unsigned char *data = __AFL_FUZZ_TESTCASE_BUF;
    while (__AFL_LOOP(1000)) parse(data, __AFL_FUZZ_TESTCASE_LEN);
#else
    unsigned char data[16];
    parse(data, read(0, data, sizeof data));
#endif
}
