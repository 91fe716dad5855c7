/* puzzles NAME: aborts on an input that passes the named obstacle. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline)) static
static uint8_t data[4097];
static size_t size;
static volatile int sink;

APART uint64_t number(size_t at, int width, int big_endian) {
    uint64_t value = 0;
    if (at + width > size) exit(1);
    for (int i = 0; i < width; i++) value |= (uint64_t)data[at + i] << 8 * (big_endian ? width - 1 - i : i);
    return value;
}

APART uint32_t mix(size_t at, size_t length, uint32_t factor) {
    uint32_t hash = factor;
    if (at + length > size) exit(1);
    while (length--) hash = (hash ^ data[at++]) * factor, hash ^= hash >> 15;
    return hash;
}

static int little(void) { return number(3, 4, 0) == 0xdeadc0de && number(9, 8, 0) == 0x1122334455667788; }
static int big(void) { return number(5, 4, 1) == 0xfeedface && number(1, 2, 1) == 0xcafe; }
static int linear(void) { return 3 * number(0, 4, 0) + 17 == 0x12345677ull * 3 + 17 + sink && number(4, 4, 1) - 5 * number(8, 2, 0) == 0x70000007; }
static int masked(void) { return (number(2, 4, 0) & 0x0ff0ff00) == 0x0a50c300 && (number(6, 4, 0) ^ 0x5a5a5a5a ^ sink) == 0x01234567; }
static int decimal(void) { return data[0] == '=' && atoi((char *)data + 1) == 31415926; }
static int strings(void) { return size > 16 && !strncasecmp((char *)data, "Content:", 8) && !memcmp(data + 8, "\0\1\xfe\xffwinz", 8); }
static int sized(void) { return size > 1500 && size == 1000 + number(0, 4, 0); }

static int switched(void) {
    switch (number(0, 4, 0)) {
    case 700001: return sink = 1, 0;
    case 700002: return puts("two"), 0;
    case 700003: return sink += 3, 0;
    case 700004: return sink *= 5, 0;
    case 700005: return sink ^= 9, 0;
    case 700009: return 1;
    }
    return 0;
}

/* The count is looked at only once the length agrees with it. */
APART int counted(int count) { return count == 3; }
static int tied(void) {
    if (number(0, 4, 1) != 11 * number(4, 1, 0) + 70000) return 0;
    if (number(5, 4, 1) != 13 * number(9, 1, 0) + 90000) return 0;
    return counted(data[4]) && counted(data[9] + 1);
}

/* One checksum inside another, inside a length. */
static int nested(void) {
    size_t length = number(0, 4, 1);
    if (length < 12 || length > 200 || mix(4, length, 0x9e3779b1) != number(4 + length, 4, 1)) return 0;
    if (mix(4, length - 4, 0x85ebca6b) != number(length, 4, 0)) return 0;
    return number(4, 4, 0) == 0x31415926 && number(8, 4, 1) == 0x27182818;
}

/* Two lengths must grow with what they hold. Ending a text with a zero hides its length from the solver. */
static int lengths(void) {
    size_t outer = number(0, 4, 0), inner = number(4, 4, 0);
    if (outer < 8 || inner > 999 || mix(4 + outer, 4, 7) != mix(8 + inner, 4, 7) || memcmp(data + 8 + inner, "ENDS", 4)) return 0;
    return outer + 8 == size && strnlen((char *)data + 8, inner) > 40;
}

/* Only the number of right bytes is ever compared. */
static int close_by(void) {
    static const uint8_t right[256] = {['w'] = 1, ['i'] = 2, ['n'] = 3, ['z'] = 4};
    int score = 0;
    for (int i = 0; i < 4; i++) score += (unsigned)((right[data[i]] ^ (i + 1)) - 1) >> 31;
    return (sink = score) == 4;
}

/* A table leads from state to state, and only the message tells how far it got. */
static int messages(void) {
    static const char *const said[] = {"cold", "cool", "mild", "warm", "hot", "boiling"};
    static const uint8_t steps[6][256] = {{['7'] = 1}, {['#'] = 1}, {['0'] = 1}, {['?'] = 1}, {['='] = 1}};
    static int (*const ends[])() = {getpid, getpid, getpid, getpid, getpid, (int (*)())abort};
    int state = 0;
    for (int i = 0; i < 5; i++) state += steps[state][data[i]];
    return puts(said[state]), ends[state](), 0;
}

/* The keyword is compared only by its hash, but the program holds it. */
static int keyword(void) {
    static const char *volatile word = "periscope";
    uint32_t theirs = mix(0, strcspn((char *)data, " \n"), 0x01000193);
    size = strlen(strcpy((char *)data, word));
    return theirs == mix(0, size, 0x01000193);
}

/* Only a dictionary knows the word. */
static int given(void) { return mix(0, 6, 0x01000193) == 0xd71e4d3c; }

int main(int argc, char **argv) {
    size = read(0, data, sizeof data - 1);
#define PUZZLE(name) if (argc > 1 && !strcmp(argv[1], #name) && name()) abort();
    PUZZLE(little) PUZZLE(big) PUZZLE(linear) PUZZLE(masked) PUZZLE(decimal) PUZZLE(strings) PUZZLE(sized) PUZZLE(switched)
    PUZZLE(tied) PUZZLE(nested) PUZZLE(lengths) PUZZLE(close_by) PUZZLE(messages) PUZZLE(keyword) PUZZLE(given)
}
