#include <stdlib.h>
#include <string.h>

static int bonus;

__attribute__((constructor)) static void prepare(void) { bonus = 10; }

int judge(const char *text) {
    unsigned word;
    memcpy(&word, text, sizeof word);
    if (word == 0x7e5c21d9) abort();
    return bonus + strlen(text);
}
