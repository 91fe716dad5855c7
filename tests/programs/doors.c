/* doors [FILE]: a few easy endings, each with its own message, for the tests of a campaign. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int leave(int status, const char *message) {
    fprintf(stderr, "%s\n", message);
    return status;
}

int main(int argc, char **argv) {
    char text[64] = {0};
    FILE *input = argc > 1 ? fopen(argv[1], "rb") : stdin;
    if (!input || fread(text, 1, sizeof text - 1, input) < 4) return leave(1, "too short");
    if (argc > 1 && strstr(argv[1], ".door")) return leave(9, "a door file");
    if (!memcmp(text, "OPEN", 4)) return leave(0, "the door is open");
    if (!memcmp(text, "PAINT", 5)) return leave(4, "[bold red]wet[/] \033]0;title\007 paint\xff");
#ifdef CRASHES
    if (!memcmp(text, "BOOM", 4)) leave(0, "the door fell in"), abort();
#endif
#ifdef HANGS
    if (!memcmp(text, "WAIT", 4)) sleep(1000);
    if (!memcmp(text, "STOP", 4)) raise(SIGSTOP);
    for (volatile int spinning = !memcmp(text, "SPIN", 4); spinning;) continue;
    for (char *volatile block; !memcmp(text, "GROW", 4);) memset(block = malloc(1 << 20), 1, 1 << 20);
#endif
    return leave(2, "no such door");
}
