// Parses a list of digits such as [1,2], and prints their sum. Each -D flag plants one difference.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int parse(const uint8_t *at, const uint8_t *end) {
    int sum = 0;
    if (at == end || *at++ != '[') return 1;
    for (;;) {
#ifdef SIGNS
        if (at < end && *at == '+') at++;
#endif
#ifdef FRAGILE
        if (at < end && *at == '[') abort();
#endif
        if (at == end || *at < '0' || *at > '9') return 1;
#ifdef SEVENS
        sum += *at == '7';
#endif
        sum += *at++ - '0';
        if (at == end || *at != ',') break;
        at++;
#ifdef COMMAS
        if (at < end && *at == ']') break;
#endif
    }
    if (at == end || *at++ != ']' || at != end) return 1;
    printf("%d\n", sum);
    return 0;
}

#ifdef HARNESS
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return -parse(data, data + size); }
#else
int main(int argc, char **argv) {
    uint8_t text[64];
    return parse(text, text + fread(text, 1, sizeof text, argc > 1 ? fopen(argv[1], "rb") : stdin));
}
#endif
