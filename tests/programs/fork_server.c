// The fork server of AFL++ 4.20 and later, or with -DCLASSIC that of AFL. Only its dictionary leads to the crash.
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

static void say(uint32_t word) { write(199, &word, 4); }

static uint32_t hear(void) {
    uint32_t word;
    if (read(198, &word, 4) != 4) exit(1);
    return word;
}

int main(int argc, char **argv) {
    uint8_t *map = shmat(atoi(getenv("__AFL_SHM_ID")), NULL, 0);
#ifdef CLASSIC
    say(0);
#else
    say(0x41464c01);
    if (hear() != ~0x41464c01u) return 1;
    say(0x801), say(64), say(7), write(199, "\6sesame", 7), say(0x41464c01);
#endif
    for (int status;;) {
        hear();
        int child = fork();
        if (!child) break;
        say(child), waitpid(child, &status, 0), say(status);
    }
    char text[16] = "";
    read(argc > 1 ? open(argv[1], O_RDONLY) : 0, text, sizeof text - 1);
    map[1]++;
    if (text[0] == 'z') for (map[2]++;;) continue;
    if (strstr(text, "sesame")) map[3]++, abort();
}
