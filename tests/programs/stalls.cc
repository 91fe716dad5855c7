// stalls [return|crash|_exit|wait]: loops with known counts, and then the chosen ending.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile int sink;

static inline __attribute__((always_inline)) void note(int value) {
    sink = value;  // inlined
}

namespace ui {
struct TextField {
    APART void insert(int count, char) {
        for (int i = 0; i < count; i++) {
            if (i % 4 == 3) note(i);  // every fourth
            if (i == 1000000000) {
                puts("<b>&amp; \"never\" \\l");  // behind a wall
            }
        }
    }
    APART void insert(const char *) { sink = 1; }
};
}

APART static void unused() { sink = 2; }

extern "C" APART void finish(const char *how) {
    if (!strcmp(how, "crash")) {
        *(volatile int *)(long)sink = 1;  // the crash
    }
    if (!strcmp(how, "_exit")) _exit(9);
    if (!strcmp(how, "wait")) {
        puts("waiting"), fflush(stdout);
        for (;;) pause();
    }
}

int main(int argc, char **argv) {
    ui::TextField field;
    field.insert(100, 'x');
    field.insert("text");
    if (argc > 5) unused();
    finish(argc > 1 ? argv[1] : "return");
    puts("done");
    return 3;
}
