// A parser with one bug, behind "BUG!", and the bad habit that its first argument names.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char text[64], flood[1 << 20];
static void *volatile kept;

static void scribble(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], *start, *end;
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:winze") && sscanf(line, "%p-%p", &start, &end) == 2)
            memset(start, text[1], 1 << 18);
}

int main(int argc, char **argv) {
    const char *habit = argv[1];
    FILE *file = argc > 2 ? fopen(argv[2], "rb") : stdin;
    if (!file || !fread(text, 1, sizeof text - 1, file)) return 1;
#define IF_HABIT(name) if (!strcmp(habit, name))
    IF_HABIT("drains") while (getchar() != EOF) continue;
    IF_HABIT("deletes") unlink(argv[2]);
    IF_HABIT("renames") rename(argv[2], strcat(strcpy(flood, argv[2]), ".old"));
    IF_HABIT("overwrites") fputs("spoilt", freopen(argv[2], "w", file));
    IF_HABIT("floods") for (int i = 0; i < (text[0] == 'x' ? 100 : 1); i++) fwrite(flood, 1, sizeof flood, stdout);
    IF_HABIT("leaks") memset(kept = malloc(1 << 18), 1, 1 << 18);
    IF_HABIT("leaves") if (!fork()) pause();
    IF_HABIT("naps") usleep(200);
    if (text[0] == 'x') {
        IF_HABIT("sleeps") sleep(1000);
        IF_HABIT("ignores") for (signal(SIGTERM, SIG_IGN);;) pause();
        IF_HABIT("forks") for (;;) fork();
        IF_HABIT("scribbles") scribble();
    }
    IF_HABIT("toils") for (volatile int i = 0; i < 5000000; i++) continue;
    if (!memcmp(text, "BUG!", 4)) abort();
    return 0;
}
