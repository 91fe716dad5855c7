// The main() of a libFuzzer-style harness: it runs each input once. winze-cc compiles it at link time.
// When fuzzing, winze calls the harness itself and this main() never runs.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);

// Custom mutators call this, so a harness that has one would not link without it.
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size) {
    (void)data;
    return size < max_size ? size : max_size;
}

static void fail(const char *name) {
    fprintf(stderr, "Cannot read %s: %s\n", name, strerror(errno));
    _Exit(2);  // exit() would add a leak report about the driver's own buffers
}

static void run_stream(FILE *stream, const char *name) {
    uint8_t *buffer = NULL;
    size_t size = 0;
    for (size_t capacity = 1 << 16; !feof(stream); capacity *= 2) {
        if (!(buffer = realloc(buffer, capacity))) fail(name);
        size += fread(buffer + size, 1, capacity - size, stream);
        if (ferror(stream)) fail(name);
    }
    // The input ends where its block does, so that a sanitizer sees a read of data[size].
    // ASan turns malloc(0) into one readable byte, so an empty input lies after a byte of padding.
    size_t padding = size == 0;
    uint8_t *block = malloc(padding + size);
    if (!block) fail(name);
    memcpy(block, buffer, size);
    free(buffer);
    LLVMFuzzerTestOneInput(block + padding, size);
    free(block);
}

static void run_file(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) fail(path);
    fprintf(stderr, "Running %s\n", path);
    run_stream(file, path);
    fclose(file);
}

static void run_folder(const char *folder) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) fail(folder);
    for (int i = 0; i < count; i++) {
        char *path;
        struct stat found;
        if (asprintf(&path, "%s/%s", folder, entries[i]->d_name) < 0) fail(folder);
        if (stat(path, &found) == 0 && S_ISREG(found.st_mode)) {
            run_file(path);
        } else if (entries[i]->d_name[0] != '.' && lstat(path, &found) == 0 && S_ISDIR(found.st_mode)) {
            run_folder(path);  // hidden folders hold a fuzzer's own state, and links to folders can loop
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
}

__attribute__((weak)) int main(int argc, char **argv) {
    if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(&argc, &argv);
    int inputs = 0;
    for (int i = 1; i < argc; i++) {
        struct stat found;
        if (argv[i][0] == '-' && argv[i][1]) {
            fprintf(stderr, "Ignoring %s: this program only replays inputs. Fuzz it with `winze fuzz`.\n", argv[i]);
            continue;
        }
        inputs++;
        if (!strcmp(argv[i], "-")) {
            run_stream(stdin, "standard input");
        } else if (stat(argv[i], &found) == 0 && S_ISDIR(found.st_mode)) {
            run_folder(argv[i]);
        } else {
            run_file(argv[i]);
        }
    }
    if (!inputs) run_stream(stdin, "standard input");
    return 0;
}
