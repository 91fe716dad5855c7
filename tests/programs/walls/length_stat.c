// corpus: [b"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"]
// arguments: @@
#include "common.h"

#include <sys/stat.h>

int main(int argc, char **argv) {
    struct stat file;
    if (stat(argv[argc - 1], &file) || fgetc(fopen(argv[argc - 1], "rb")) < 0) return 1;
    if (file.st_size >= 4096)  // wall: length
        behind();
    return 0;
}
