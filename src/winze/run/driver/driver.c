// The main() of a libFuzzer-style harness: it runs each file once, or else hands over to winze.
// winze-cc compiles it at link time. When fuzzing, winze calls the harness itself and this main() never runs.
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);

// Custom mutators call this, and the runtime writes a jump to winze's engine over its start.
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size) {
    fprintf(stderr, "LLVMFuzzerMutate leaves %p as it is: only winze can mutate.\n", (void *)data);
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

// winze-cc names the Python that it ran in. A harness that has been moved finds winze on the PATH.
static void hand_over(int argc, char **argv) {
    static char self[4096];
    char **words = calloc(argc + 6, sizeof *words), *start[] = {WINZE_PYTHON, "-P", "-m", "winze.cli.main", "libfuzzer", self};
    if (!words || readlink("/proc/self/exe", self, sizeof self - 1) < 0) fail("/proc/self/exe");
    memcpy(words, start, sizeof start);
    memcpy(words + 6, argv + 1, (argc - 1) * sizeof *words);
    execv(words[0], words);
    words[3] = "winze";
    execvp(words[3], words + 3);
    fprintf(stderr, "Cannot start winze to fuzz this harness: %s.\nInstall it, or name files to replay.\n", strerror(errno));
    _Exit(1);
}

static int is_flag(const char *word) { return word[0] == '-' && word[1]; }

// With no arguments, it replays what a file or a pipe gives it.
static int has_standard_input(void) {
    struct stat found;
    return fstat(0, &found) == 0 && (S_ISREG(found.st_mode) || (S_ISFIFO(found.st_mode) && ungetc(getchar(), stdin) != EOF));
}

static int wants_replay(int argc, char **argv) {
    int files = 0, flags = 0;
    for (int i = 1; i < argc; i++) {
        struct stat found;
        if (!strcmp(argv[i], "-minimize_crash=1") || !strcmp(argv[i], "-merge=1")) return 0;
        if (!is_flag(argv[i]) && stat(argv[i], &found) == 0 && S_ISDIR(found.st_mode)) return 0;
        files += !is_flag(argv[i]);
        flags += is_flag(argv[i]) && argv[i][1] != '-';
    }
    return files ? !flags : !flags && has_standard_input();
}

__attribute__((weak)) int main(int argc, char **argv) {
    if (!wants_replay(argc, argv)) hand_over(argc, argv);
    if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(&argc, &argv);
    int inputs = 0;
    for (int i = 1; i < argc; i++) {
        if (is_flag(argv[i])) continue;
        inputs++;
        if (strcmp(argv[i], "-")) run_file(argv[i]);
        else run_stream(stdin, "standard input");
    }
    if (!inputs) run_stream(stdin, "standard input");
    return 0;
}
