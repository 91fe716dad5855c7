// corpus: [b"read\n", b"help\nread\n", b"read\nlogin\n"]
#include "common.h"

int main(void) {
    char line[64];
    int logged_in = 0;
    while (fgets(line, sizeof line, stdin)) {
        if (!strncmp(line, "login", 5)) {
            logged_in = 1;
        } else if (!strncmp(line, "read", 4)) {
            puts("reading");
            if (logged_in)  // wall: state
                behind();
        }
    }
    return 0;
}
