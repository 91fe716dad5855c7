/* A check that only inputs with a right checksum come to. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    unsigned char data[64];
    size_t size = fread(data, 1, sizeof data, stdin);
    uint16_t sum = 0, stored;
    uint32_t mark;
    if (size < 10) return 1;
    for (size_t i = 0; i < size - 2; i++) sum += data[i];
    memcpy(&stored, data + size - 2, 2);
    if (sum != stored) return 2;
    memcpy(&mark, data + 4, 4);
    if (mark == 0x4b52414d) {
        puts("marked");
        if (size == 64) puts("and full");
    }
    return 0;
}
