// corpus: [b"hi", b"hello, world", b"another plain input"]
#include "common.h"

struct options {
    const char *output;
    int colours;
    _Bool dither;
};

APART void read_options(struct options *options, int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "-dither")) options->dither = 1;
        if (!strcmp(argv[i], "-o")) options->output = argv[++i];
    }
}

APART void convert(const struct options *options, const unsigned char *data, size_t size) {
    if (size < 3 || !data[0]) return;
    if (options->dither)  // wall: option
        behind();
}

int main(int argc, char **argv) {
    INPUT(data, size);
    struct options options = {0};
    read_options(&options, argc, argv);
    convert(&options, data, size);
    return 0;
}
