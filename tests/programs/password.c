/* A crash behind a password in a header. HAND_WRITTEN compares it without libc. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct header {
    unsigned version;
    char magic_password[28];
};

#ifdef HAND_WRITTEN
__attribute__((noinline)) static int compare(const char *left, const char *right) {
    while (*left && *left == *right) left++, right++;
    return *left - *right;
}
#else
#define compare strcmp
#endif

int main(void) {
    struct header header;
    if (fread(&header, sizeof header, 1, stdin) != 1) return 1;
    header.magic_password[sizeof header.magic_password - 1] = 0;
    if (compare(header.magic_password, "h4ck3d by p1gZ")) return 2;
    abort();
}
