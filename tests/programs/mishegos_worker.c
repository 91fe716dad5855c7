// A Mishegos worker that knows nop and ret, and misbehaves on a few other first bytes.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct __attribute__((packed)) slot {
    uint32_t status;
    uint16_t ndecoded, len;
    char result[248];
};

char *worker_name = "toy";
static int ready;

void worker_ctor(void) { ready = 1; }

void try_decode(struct slot *out, uint8_t *code, uint8_t size) {
    out->status = 2;
    if (!ready || !size) return;
    if (code[0] == 0xcc) abort();
    if (code[0] == 0xf5) exit(0);
    if (code[0] == 0xf4)
        for (;;) continue;
    if (code[0] == 0xf8) out->len = 65535;
    if (code[0] == 0xf9 && fopen(getenv("FORBIDDEN_FILE") ?: "", "w")) abort();
    if (code[0] != 0x90 && code[0] != 0xc3) return;
    memcpy(out->result, code[0] == 0x90 ? "nopX" : "retX", 4);
    out->status = out->ndecoded = 1;
    out->len = 3;
}
