// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

static int verbose;

static APART void report(void) {
    if (verbose)  // wall: option
        behind();
}

int main(int argc, char **argv) {
    INPUT(data, size);
    for (int option; (option = getopt(argc, argv, "qv")) != -1;) {
        if (option == 'q') fclose(stderr);
        if (option == 'v') verbose = 1;
    }
    if (size > 3) report();
    return 0;
}
